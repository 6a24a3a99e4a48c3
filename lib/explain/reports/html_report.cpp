// Every text that is not markup of this file passes through `escaped`. The page has no script, and may load nothing.

#include <sstream>

#include "explain/reports/page_style.h"
#include "explain/reports/pictures.h"
#include "explain/reports/tables.h"
#include "performance/report.h"
#include "transforms/calls.h"

namespace polyc::explanation {
namespace {

std::string section(std::string_view title, const std::string& body, std::string_view style = "") {
    return cat("<section class='{}'><h2>{}</h2>\n{}</section>\n", style, escaped(title), body);
}

std::string row(const std::string& sections) {
    return cat("<div class='row'>\n{}</div>\n", sections);
}

std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

/// Long lines wrap, and go on a little past their own indentation. With `first` at 0 they have no numbers.
std::string listing(const std::string& text, int first = 0, const std::set<int>& marked = {}) {
    std::string html;
    int number = first;
    for (const auto& line : lines_of(text)) {
        const std::size_t indentation = std::min({line.find_first_not_of(' '), line.size(), std::size_t{32}});
        html += cat("<span class='line{}' data-n='{}' style='--in:{}ch'>{}\n</span>",
                    marked.contains(number) ? " marked" : "", number, indentation + 4, escaped(line));
        ++number;
    }
    return cat("<pre class='{}'>{}</pre>\n", first > 0 ? "numbered" : "", html);
}

std::string table_html(const Table& table, const std::set<std::size_t>& code_columns = {}) {
    if (table.rows.empty()) return "";
    std::string html =
        join(table.heading, "", [](const std::string& title) { return cat("<th>{}</th>", escaped(title)); });
    if (!html.empty()) html = cat("<tr>{}</tr>\n", html);
    for (std::size_t i = 0; i < table.rows.size(); ++i) {
        html += table.marked.contains(i) ? "<tr class='marked'>" : "<tr>";
        for (std::size_t column = 0; column < table.rows[i].size(); ++column) {
            const std::string text = escaped(table.rows[i][column]);
            html += table.heading.empty() && column == 0 ? cat("<th>{}</th>", text)
                    : code_columns.contains(column)      ? cat("<td><code>{}</code></td>", text)
                                                         : cat("<td>{}</td>", text);
        }
        html += "</tr>\n";
    }
    return cat("<table>{}</table>\n", html);
}

std::string headline_figures(const Explanation& explanation) {
    const performance::Work& work = explanation.subject.work;
    const performance::Roofline& roofline = explanation.roofline();
    double sectors = 0;
    double conflicts = 0;
    const Occupancy* lowest = nullptr;
    Trace all;
    for (const auto& launch : explanation.launches) {
        sectors += launch.sectors();
        conflicts += launch.bank_conflicts();
        all.lanes += launch.trace.lanes;
        all.active_lanes += launch.trace.active_lanes;
        if (lowest == nullptr || launch.occupancy.share < lowest->share) lowest = &launch.occupancy;
    }
    const auto figure = [](const std::string& value, const std::string& meaning) {
        return cat("<section class='figure'><b>{}</b><span class='faint'>{}</span></section>\n", escaped(value),
                   escaped(meaning));
    };
    using performance::with_unit;
    return row(
        figure(performance::duration(roofline.floor(work)), cat("roofline, bound by {}", roofline.bound(work))) +
        figure(
            with_unit({sectors * sector_bytes}, "B"),
            cat("in sectors, for {} of data", with_unit({work.bytes_read().value + work.bytes_written().value}, "B"))) +
        figure(with_unit({conflicts}, ""), "bank conflicts") +
        (lowest == nullptr ? ""
                           : figure(cat("{:.0f}%", 100 * lowest->share), "occupancy, limited by " + lowest->limit)) +
        figure(cat("{:.0f}%", 100 * all.idle_share()), "of lanes idle"));
}

std::string problems(const Explanation& explanation) {
    std::string html = explanation.problems.empty() ? "<p class='fine'>None found.</p>" : "";
    for (const auto& problem : explanation.problems)
        html += cat("<div class='problem'><p><b>{}{}.</b></p><p>Try: {}. {}</p></div>\n",
                    line_of(problem.where) > 0 ? cat("Line {}: ", line_of(problem.where)) : "",
                    escaped(problem.message), escaped(problem.advice),
                    problem.transform.empty() ? "" : cat("<code>{}</code>", escaped(problem.transform)));
    return section("Problems", html);
}

/// From the line of `start` up to the file's next kernel or schedule.
std::string excerpt(const Explanation& explanation, const Location& start) {
    const std::vector<std::string> lines = lines_of(start.source->text);
    const auto is_heading = [](const std::string& line) {
        const auto words = split(line.substr(0, line.find('#')), ' ');
        return (words.size() == 2 && words[0] == "kernel") ||
               (words.size() == 4 && words[0] == "schedule" && words[2] == "for");
    };
    const auto first = lines.begin() + std::min<std::ptrdiff_t>(std::max(line_of(start), 1) - 1, std::ssize(lines));
    auto end = first == lines.end() ? first : std::find_if(first + 1, lines.end(), is_heading);
    while (end != first && (trim(end[-1]).empty() || trim(end[-1])[0] == '#')) --end;
    std::set<int> marked;
    for (const auto& problem : explanation.problems)
        if (problem.where.source == start.source) marked.insert(line_of(problem.where));
    return listing(join(std::vector(first, end), "\n"), 1 + static_cast<int>(first - lines.begin()), marked);
}

/// A kernel that a program made has its text in several pieces.
std::string source_listing(const Explanation& explanation) {
    const Subject& subject = explanation.subject;
    const ir::Kernel& kernel = *subject.before_calls.unscheduled;
    std::vector<Location> places = {kernel.where};
    for (const auto& entry : kernel.inames) places.push_back({entry.second.where.source});
    for (const auto& instruction : kernel.instructions) places.push_back({instruction.where.source});
    std::set<const Source*> shown;
    std::string html;
    for (const auto& place : places)
        if (line_of(place) > 0 && shown.insert(place.source.get()).second) html += excerpt(explanation, place);
    if (line_of(subject.choice.where) > 0 && subject.choice.where.begin != kernel.where.begin)
        html += excerpt(explanation, subject.choice.where);
    return html;
}

std::string code_listing(const std::string& cuda) {
    const std::size_t begin = cuda.find("#define POLYC_FN");
    const std::string closing = "}  // namespace polyc\n\n";
    const std::size_t end = cuda.find(closing);
    if (begin == std::string::npos || end == std::string::npos) return listing(cuda, 1);
    const std::string prelude = cuda.substr(0, end + closing.size());
    return cat("<details><summary class='faint'>Helper functions</summary>{}</details>{}", listing(prelude, 1),
               listing(cuda.substr(prelude.size()), 1 + static_cast<int>(lines_of(prelude).size())));
}

std::string listings(const Explanation& explanation) {
    const auto panel = [](std::string_view title, const std::string& body) {
        return section(title, cat("<div class='panel'>{}</div>", body));
    };
    return row(panel("Source", source_listing(explanation)) +
               panel("Schedule", listing(tree_text(explanation.tree, ""))) +
               panel("CUDA", code_listing(explanation.subject.compiled.text)));
}

/// The kernel after each call, with the lines marked that it did not have before.
std::string transform_steps(const Subject& subject) {
    ir::Kernel kernel = subject.before_calls;
    std::vector<std::string> before = lines_of(to_string(kernel));
    std::string html = cat("<details{}><summary>At the start</summary><pre>{}</pre></details>\n",
                           subject.calls.empty() ? " open" : "", escaped(to_string(kernel)));
    for (const auto& call : subject.calls) {
        transforms::apply_call(kernel, call);
        const NameSet old = to_name_set(before);
        before = lines_of(to_string(kernel));
        const std::string text = join(before, "", [&](const std::string& line) {
            return old.contains(line) ? escaped(line) + "\n" : cat("<span class='added'>{}</span>\n", escaped(line));
        });
        html += cat("<details{}><summary><code>{}</code></summary><pre>{}</pre></details>\n",
                    &call == &subject.calls.back() ? " open" : "", escaped(to_string(call)), text);
    }
    return section("The kernel after each transform", html);
}

std::string domains(const Subject& subject) {
    std::string html;
    for (const auto& window : domain_windows(subject)) {
        std::string fixed;
        for (const auto& [iname, value] : window.origin)
            if (iname != window.row_iname && iname != window.column_iname) fixed += cat(", {}={}", iname, value);
        html += cat("<figure><figcaption>The first iterations of <code>{}</code>{}.{}</figcaption>{}</figure>\n",
                    escaped(window.instruction->id), escaped(fixed),
                    window.flows.empty() ? "" : " Arrows, drawn for a few, go from a write to the reads of its value.",
                    domain_picture(window));
    }
    html += html.empty() ? "<p class='faint'>There is no loop to draw.</p>"
                         : "<p class='faint'>A number is a thread, and a colour a warp. Heavy lines part blocks, and "
                           "dashed ones tiles.</p>";
    return section("Iteration domain", html, "wide");
}

std::string instructions(const Explanation& explanation) {
    Table table{{"id", "iterations", "domain", "schedule"}};
    for (const auto& each : explanation.instructions)
        table.rows.push_back({each.id, iterations_text(each), each.domain, each.schedule});
    return row(section("Instructions", table_html(table, {0, 2, 3}), "wide") +
               section("Instruction graph", graph_picture(explanation.instructions)));
}

}  // namespace

std::string to_html(const Explanation& explanation) {
    const Subject& subject = explanation.subject;
    const std::string name = escaped(subject.plan.kernel.name);
    std::string body =
        cat("<h1>{} <small>{}, on {}</small></h1>\n<p class='faint'>{}</p>\n", name,
            escaped(to_string(subject.configuration())), explanation.card->name, escaped(call_summary(subject)));
    body += headline_figures(explanation) + row(problems(explanation)) + listings(explanation);
    body +=
        row(domains(subject) +
            section("Roofline", cat("{}<p class='faint'>{}.</p>{}", roofline_picture(explanation),
                                    escaped(roofline_summary(explanation)), table_html(operation_table(explanation)))));
    for (const auto& launch : explanation.launches)
        body += row(section("Accesses and branches",
                            table_html(access_table(launch), {1}) + table_html(branch_table(launch), {2}), "wide") +
                    section("Launch " + launch.name, table_html(launch_facts(launch))));
    body += row(section("Bytes", table_html(traffic_table(explanation), {0}))) + instructions(explanation) +
            row(transform_steps(subject));
    return cat(
        "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
        "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
        "<title>{}: polyc explain</title>\n<style>{}</style>\n</head>\n<body>\n{}{}</body>\n</html>\n",
        name, page_style, shared_definitions(), body);
}

}  // namespace polyc::explanation
