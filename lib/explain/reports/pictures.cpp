#include "explain/reports/pictures.h"

#include <cmath>

#include "performance/report.h"

namespace polyc::explanation {
namespace {

using Place = DomainWindow::Place;

std::string svg(double width, double height, std::string_view label, const std::string& body) {
    return cat("<svg viewBox='0 0 {0} {1}' width='{0}' role='img' aria-label='{2}'>{3}</svg>\n", width, height, label,
               body);
}

std::string label(double x, double y, std::string_view style, std::string_view text) {
    return cat("<text x='{:.1f}' y='{:.1f}' class='{}'>{}</text>", x, y, style, escaped(text));
}

constexpr double cell_side = 19;
constexpr double left_margin = 52;
constexpr double top_margin = 34;

double x_of(std::int64_t column) {
    return left_margin + static_cast<double>(column) * cell_side;
}
double y_of(std::int64_t row) {
    return top_margin + static_cast<double>(row) * cell_side;
}

/// Between two neighbours that differ.
std::string borders(const DomainWindow& window, std::string_view style,
                    const std::function<bool(const DomainWindow::Point&, const DomainWindow::Point&)>& differ) {
    std::string path;
    for (const auto& entry : window.points) {
        const auto [row, column] = entry.first;
        const auto differs_from = [&](const Place& place) {
            return window.points.contains(place) && differ(entry.second, window.points.at(place));
        };
        if (differs_from({row, column - 1})) path += cat("M{} {}v{}", x_of(column), y_of(row), cell_side);
        if (differs_from({row - 1, column})) path += cat("M{} {}h{}", x_of(column), y_of(row), cell_side);
    }
    return cat("<path class='{}' d='{}'/>", style, path);
}

/// Only those into the first places, since more would hide the threads.
std::string arrows(const DomainWindow& window) {
    constexpr std::int64_t rows = 6;
    constexpr std::int64_t columns = 10;
    std::string text;
    Place first = {DomainWindow::most_rows, DomainWindow::most_columns};
    for (const auto& flow : window.flows) first = std::min(first, flow.second);
    for (const auto& [from, to] : window.flows) {
        if (to.first >= first.first + rows || std::abs(to.second - first.second) >= columns) continue;
        const double dx = x_of(to.second) - x_of(from.second);
        const double dy = y_of(to.first) - y_of(from.first);
        const double gap = 3.5 / std::hypot(dx, dy);
        text +=
            cat("<path class='flow' d='M{:.1f} {:.1f}l{:.1f} {:.1f}'/>", x_of(from.second) + cell_side / 2 + gap * dx,
                y_of(from.first) + cell_side / 2 + gap * dy, (1 - 2 * gap) * dx, (1 - 2 * gap) * dy);
    }
    return text;
}

}  // namespace

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char c : text) {
        const bool is_control = static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t';
        if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
            safe += cat("&#{};", static_cast<int>(c));
        } else {
            safe += is_control ? ' ' : c;
        }
    }
    return safe;
}

std::string shared_definitions() {
    std::string markers;
    for (const char* name : {"flow", "edge"})
        markers += cat(
            "<marker id='{0}' viewBox='0 0 6 6' refX='5' refY='3' markerWidth='4.5' markerHeight='4.5' orient='auto'>"
            "<path class='{0}-head' d='M0 0L6 3L0 6z'/></marker>",
            name);
    return cat("<svg class='definitions' aria-hidden='true'>{}</svg>\n", markers);
}

std::string domain_picture(const DomainWindow& window) {
    constexpr std::int64_t colours = 8;
    const bool wraps = window.row_iname.empty();
    std::string body;
    Place end;
    for (const auto& [place, point] : window.points) {
        const auto [row, column] = place;
        end = {std::max(end.first, row + 1), std::max(end.second, column + 1)};
        const std::int64_t warp = point.thread / warp_size;
        body +=
            cat("<g><title>block ({}), warp {}, thread {}</title><rect class='warp{}' x='{}' y='{}' width='{}' "
                "height='{}'/>{}</g>",
                join(point.block), warp, point.thread, warp % colours, x_of(column), y_of(row), cell_side - 1,
                cell_side - 1,
                label(x_of(column) + cell_side / 2 - 0.5, y_of(row) + 12, "thread", cat("{}", point.thread)));
    }
    const std::int64_t first_column = window.origin.at(window.column_iname);
    for (std::int64_t column = 0; column < end.second; column += 8)
        body += label(x_of(column) + cell_side / 2, top_margin - 5, "middle",
                      cat("{}{}", wraps ? "+" : "", column + (wraps ? 0 : first_column)));
    for (std::int64_t row = 0; row < end.first; row += wraps ? 1 : 4)
        body += label(left_margin - 6, y_of(row) + 13, "right",
                      cat("{}", wraps ? first_column + row * DomainWindow::most_columns
                                      : window.origin.at(window.row_iname) + row));
    body += label(left_margin, 11, "axis", window.column_iname + " →");
    if (!wraps) body += label(0, top_margin - 5, "axis", "↓ " + window.row_iname);
    body += borders(window, "tile", [](const auto& a, const auto& b) { return a.tile != b.tile; });
    body += borders(window, "block", [](const auto& a, const auto& b) { return a.block != b.block; });
    return svg(x_of(end.second), y_of(end.first), "Iteration domain", body + arrows(window));
}

std::string graph_picture(const std::vector<InstructionReport>& instructions) {
    constexpr double box_height = 24;
    constexpr double row_height = 52;
    constexpr double gap = 16;
    constexpr double margin = 40;  // For the edges that go round a row.
    struct Box {
        std::size_t row = 0;
        double left = 0;
        double width = 0;
    };
    std::map<std::string, Box> boxes;
    std::vector<double> row_widths;
    for (const auto& instruction : instructions) {
        Box box{.width = 7.3 * static_cast<double>(instruction.id.size()) + 20};
        for (const auto& id : instruction.depends_on)
            if (boxes.contains(id)) box.row = std::max(box.row, boxes.at(id).row + 1);
        row_widths.resize(std::max(row_widths.size(), box.row + 1));
        box.left = row_widths[box.row];
        row_widths[box.row] += box.width + gap;
        boxes[instruction.id] = box;
    }
    if (boxes.empty()) return "";
    const double width = *std::max_element(row_widths.begin(), row_widths.end()) + 2 * margin;
    const auto middle = [&](const Box& box) { return (width - row_widths[box.row] + gap + box.width) / 2 + box.left; };
    const auto top = [&](const Box& box) { return 1 + static_cast<double>(box.row) * row_height; };
    std::string edges;
    std::string nodes;
    for (const auto& instruction : instructions) {
        const Box& box = boxes.at(instruction.id);
        nodes +=
            cat("<g><title>{}</title><rect class='node' x='{:.1f}' y='{}' width='{:.1f}' height='{}' rx='5'/>{}</g>",
                escaped(instruction.text), middle(box) - box.width / 2, top(box), box.width, box_height,
                label(middle(box), top(box) + 16, "name", instruction.id));
        for (const auto& id : instruction.depends_on) {
            if (!boxes.contains(id)) continue;
            const Box& from = boxes.at(id);
            const double start = top(from) + box_height;
            const double bow = box.row == from.row + 1 ? 0 : (middle(from) + middle(box) < width ? -0.6 : 0.6) * width;
            const auto bent = [&](double x) { return std::clamp(x + bow, 0.0, width); };
            edges += cat("<path class='edge' d='M{:.1f} {}C{:.1f} {} {:.1f} {} {:.1f} {}'/>", middle(from), start,
                         bent(middle(from)), start + 14, bent(middle(box)), top(box) - 14, middle(box), top(box));
        }
    }
    return svg(std::ceil(width), static_cast<double>(row_widths.size() - 1) * row_height + box_height + 2,
               "Instruction graph", edges + nodes);
}

std::string roofline_picture(const Explanation& explanation) {
    const performance::Work& work = explanation.subject.work;
    const performance::Roofline& card = explanation.roofline();
    const double flops = work.flops(Type::F32).value + work.flops(Type::F64).value;
    const double bytes = work.bytes_read().value + work.bytes_written().value;
    if (flops == 0 || bytes == 0) return "";
    double sectors = 0;
    for (const auto& launch : explanation.launches) sectors += launch.sectors();
    const double peak = 1e6 * flops / card.arithmetic_floor(work);
    const double bandwidth = 1e6 * bytes / card.memory_floor(work);
    const double ideal = flops / bytes;
    const double asked = sectors > 0 ? flops / (sectors * sector_bytes) : ideal;

    // Both axes are in powers of ten.
    const double left = std::floor(std::log10(std::min({ideal, asked, 0.2}) / 2));
    const double right = std::ceil(std::log10(std::max({ideal, asked, peak / bandwidth}) * 2));
    const double bottom = std::floor(left + std::log10(bandwidth));
    const double top = std::log10(peak) + 0.5;
    const auto x = [&](double intensity) { return 50 + 400 * (std::log10(intensity) - left) / (right - left); };
    const auto y = [&](double rate) { return 230 - 210 * (std::log10(rate) - bottom) / (top - bottom); };
    const auto roof = [&](double intensity) { return y(std::min(peak, intensity * bandwidth)); };
    std::string body = label(250, 264, "middle", "FLOP per byte") + label(0, 11, "axis", "FLOP/s");
    for (auto power = static_cast<int>(left); power <= right; ++power) {
        const double at = std::pow(10, power);
        body += cat("<path class='grid' d='M{:.1f} 20V230'/>", x(at)) + label(x(at), 245, "middle", cat("{:g}", at));
    }
    for (auto power = static_cast<int>(bottom); power <= top; ++power) {
        const double at = std::pow(10, power);
        body += cat("<path class='grid' d='M50 {:.1f}H450'/>", y(at)) +
                label(44, y(at) + 4, "right", performance::with_unit({at}, ""));
    }
    body += cat("<path class='roof' d='M50 {:.1f}L{:.1f} {:.1f}H450'/>", roof(std::pow(10, left)), x(peak / bandwidth),
                y(peak));
    body += label(448, y(peak) - 8, "right",
                  cat("{}, {}", performance::with_unit({bandwidth}, "B/s"), performance::with_unit({peak}, "FLOP/s")));
    body += cat(
        "<circle class='asked' cx='{:.1f}' cy='{:.1f}' r='7'/><circle class='ideal' cx='{:.1f}' cy='{:.1f}' r='4.5'/>",
        x(asked), roof(asked), x(ideal), roof(ideal));
    body += "<circle class='ideal' cx='270' cy='196' r='4.5'/><circle class='asked' cx='270' cy='215' r='7'/>";
    body += label(283, 200, "key", "each cell moved once") + label(283, 219, "key", "each sector, with no cache");
    return svg(470, 270, "Roofline", body);
}

}  // namespace polyc::explanation
