#include "explain/reports/domain_window.h"

#include "ir/affine_conversion.h"

namespace polyc::explanation {
namespace {

using Place = DomainWindow::Place;

constexpr std::size_t most_windows = 3;
constexpr std::int64_t wrapped_rows = 12;
constexpr int most_tries = 50'000;

/// The user's iname number `depth`, in the schedule's.
const Expr& source_value(const ir::Instruction& instruction, std::size_t depth) {
    return instruction.stamp.time[2 * depth + 1];
}

std::vector<std::int64_t> values_of(const std::vector<Expr>& exprs, const ir::Values& values) {
    std::vector<std::int64_t> numbers;
    for (const auto& expr : exprs)
        if (const auto number = is_index(expr) ? evaluate(expr, values) : std::nullopt) numbers.push_back(*number);
    return numbers;
}

void for_each_point(const Set& set, const std::vector<std::string>& names, ir::Values& values,
                    const std::function<void()>& visitor) {
    std::vector<ir::Bounds> bounds;
    NameSet outer;
    for (const auto& name : names) {
        outer.insert(name);
        bounds.push_back(ir::bounds_of(set.onto(outer), name));
        if (!bounds.back().low || !bounds.back().high) return;
    }
    const Expr holds = ir::to_expr(set);
    int tries = 0;
    const std::function<void(std::size_t)> descend = [&](std::size_t depth) {
        if (depth == names.size()) {
            if (evaluate(holds, values) == 1) visitor();
            return;
        }
        const std::int64_t high = evaluate(bounds[depth].high, values).value_or(-1);
        for (auto value = evaluate(bounds[depth].low, values).value_or(0); value <= high && ++tries < most_tries;
             ++value) {
            values[names[depth]] = value;
            descend(depth + 1);
        }
    };
    descend(0);
}

/// The last two inames, with those that hardware axes run preferred.
void choose_axes(const ir::Kernel& kernel, DomainWindow& window) {
    const ir::Instruction& instruction = *window.instruction;
    std::vector<std::pair<int, std::size_t>> ranked;
    for (std::size_t depth = 0; depth < instruction.stamp.inames.size(); ++depth) {
        int rank = 0;
        for (const auto& name : variables_in(source_value(instruction, depth)))
            if (kernel.inames.contains(name) && kernel.tag(name).kind == ir::Tag::Kind::Thread) rank = 1;
        ranked.emplace_back(rank, depth);
    }
    std::sort(ranked.rbegin(), ranked.rend());
    const std::size_t second = ranked[ranked.size() > 1 ? 1 : 0].second;
    window.column_iname = instruction.stamp.inames[std::max(ranked[0].second, second)];
    if (ranked.size() > 1) window.row_iname = instruction.stamp.inames[std::min(ranked[0].second, second)];
}

void find_points(const Subject& subject, std::size_t index, DomainWindow& window) {
    const ir::Kernel& kernel = subject.plan.kernel;
    const ir::Instruction& instruction = *window.instruction;
    ir::Values values = subject.known_values(instruction);
    // Bounds that data set are left open.
    Set domain = performance::at_sizes(instruction.domain, values).onto(to_name_set(instruction.inames));
    ir::Substitution literals;
    for (const auto& [name, value] : values) literals[name] = ir::integer(value);

    std::map<std::string, Expr> sources;
    for (std::size_t depth = 0; depth < instruction.stamp.inames.size(); ++depth)
        sources[instruction.stamp.inames[depth]] = simplify(substitute(source_value(instruction, depth), literals));
    const auto confine = [&](const std::string& iname, std::int64_t length) {
        const auto value = ir::to_affine(sources.at(iname));
        if (!value) domain = Set::empty();
        const std::int64_t first = window.origin[iname] = domain.range(value.value_or(Affine())).low.value_or(0);
        domain = domain & between(first, value.value_or(Affine()), first + length - 1);
    };
    const bool wraps = window.row_iname.empty();
    for (const auto& iname : instruction.stamp.inames)
        if (iname != window.row_iname && iname != window.column_iname) confine(iname, 1);
    if (!wraps) confine(window.row_iname, DomainWindow::most_rows);
    confine(window.column_iname, DomainWindow::most_columns * (wraps ? wrapped_rows : 1));

    const schedule::Placement& placement = subject.plan.placements[index];
    const schedule::Launch& launch = subject.plan.launches[placement.launch];
    std::vector<Expr> ids;
    for (const auto& iname : placement.axes)
        ids.push_back(iname.empty() ? ir::integer(0) : ir::variable(iname) - launch.bases.at(iname));
    std::vector<Expr> tiles;
    for (const auto& entry : kernel.splits)
        if (const auto& parts = entry.second.parts; !parts.empty() && instruction.has_iname(parts[0]))
            tiles.push_back(ir::variable(parts[0]));
    for_each_point(domain, instruction.inames, values, [&] {
        const auto along = [&](const std::string& iname) {
            return evaluate(sources.at(iname), values).value_or(0) - window.origin.at(iname);
        };
        const std::int64_t column = along(window.column_iname);
        std::vector<std::int64_t> id = values_of(ids, values);
        id.resize(schedule::axis_count);
        window.points.try_emplace({wraps ? column / DomainWindow::most_columns : along(window.row_iname),
                                   column % DomainWindow::most_columns},
                                  DomainWindow::Point{{id[0], id[1], id[2]},
                                                      id[3] + launch.threads(0) * (id[4] + launch.threads(1) * id[5]),
                                                      values_of(tiles, values)});
    });
}

/// Replays the unscheduled kernel's accesses at the window's points, in its order.
void find_flows(const Subject& subject, DomainWindow& window) {
    const ir::Kernel& kernel = *subject.before_calls.unscheduled;
    using Cell = std::pair<std::string, std::vector<std::int64_t>>;
    // An instruction reads before it writes.
    std::multimap<std::pair<std::vector<std::int64_t>, bool>, std::pair<Cell, Place>> events;
    for (std::size_t index = 0; index < kernel.instructions.size(); ++index) {
        const ir::Instruction& instruction = kernel.instructions[index];
        if (to_name_set(instruction.inames) != to_name_set(keys(window.origin))) continue;
        for (const auto& access : accesses_of(kernel, index)) {
            const ir::Variable& array = kernel.variable(access.expr->name);
            // A reduction's updates may run in any order.
            if (array.role == ir::Variable::Role::Accumulator || instruction.assignment().is_atomic ||
                !any_of(kernel.instructions, [&](const ir::Instruction& other) { return other.writes(array.name); }))
                continue;
            const Expr runs = ir::to_expr(access.domain);
            ir::Values values = subject.sizes;
            for (const auto& entry : window.points) {
                const auto [row, column] = entry.first;
                for (const auto& [iname, first] : window.origin) values[iname] = first;
                values[window.column_iname] +=
                    column + (window.row_iname.empty() ? row * DomainWindow::most_columns : 0);
                if (!window.row_iname.empty()) values[window.row_iname] += row;
                const Cell cell = {array.name, values_of(access.expr->args, values)};
                if (cell.second.size() == access.expr->args.size() && evaluate(runs, values) == 1)
                    events.insert({{values_of(instruction.stamp.time, values), access.is_write}, {cell, entry.first}});
            }
        }
    }
    std::map<Cell, Place> writers;
    for (const auto& [time, event] : events) {
        const auto& [cell, place] = event;
        if (time.second) writers[cell] = place;
        if (const auto writer = writers.find(cell); writer != writers.end() && writer->second != place)
            window.flows.emplace(writer->second, place);
    }
}

}  // namespace

std::vector<DomainWindow> domain_windows(const Subject& subject) {
    const ir::Kernel& kernel = subject.plan.kernel;
    std::vector<std::size_t> order;
    for (std::size_t index = 0; index < kernel.instructions.size(); ++index) {
        const ir::Instruction& instruction = kernel.instructions[index];
        const std::size_t depth = instruction.stamp.inames.size();
        if (depth > 0 && instruction.stamp.time.size() > 2 * depth && !instruction.values.empty())
            order.push_back(index);
    }
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return kernel.instructions[a].stamp.inames.size() > kernel.instructions[b].stamp.inames.size();
    });
    order.resize(std::min(order.size(), 2 * most_windows));
    std::vector<DomainWindow> windows;
    for (const std::size_t index : order) {
        DomainWindow window{&kernel.instructions[index]};
        choose_axes(kernel, window);
        find_points(subject, index, window);
        const bool is_new = !any_of(windows, [&](const DomainWindow& other) {
            return other.row_iname == window.row_iname && other.column_iname == window.column_iname;
        });
        if (window.points.empty() || !is_new || windows.size() == most_windows) continue;
        find_flows(subject, window);
        windows.push_back(std::move(window));
    }
    return windows;
}

}  // namespace polyc::explanation
