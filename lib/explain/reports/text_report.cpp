#include "explain/reports/tables.h"

namespace polyc::explanation {
namespace {

std::string aligned(const Table& table) {
    if (table.rows.empty()) return "";
    auto rows = table.rows;
    if (!table.heading.empty()) rows.insert(rows.begin(), table.heading);
    std::vector<std::size_t> widths(rows[0].size());
    for (const auto& row : rows)
        for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    std::string text;
    for (const auto& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i)
            text += cat("  {:{}}", row[i], std::max<std::size_t>(widths[i], 1));
        text += "\n";
    }
    return text + "\n";
}

}  // namespace

std::string to_text(const Explanation& explanation) {
    const Subject& subject = explanation.subject;
    std::string text = cat("{} [{}] on {}\n  {}\n\n", subject.plan.kernel.name, to_string(subject.configuration()),
                           explanation.card->name, call_summary(subject));
    text += "Instructions\n";
    for (const auto& instruction : explanation.instructions)
        text += cat("  {}\n    domain      {}\n    schedule    {}\n    iterations  {}\n", instruction.id,
                    instruction.domain, instruction.schedule, iterations_text(instruction));
    text += cat("\nLoops\n{}\n", tree_text(explanation.tree, "  "));
    text += cat("Work\n{}{}  roofline  {}\n\n", aligned(traffic_table(explanation)),
                aligned(operation_table(explanation)), roofline_summary(explanation));
    for (const auto& launch : explanation.launches)
        text += cat("Launch {}\n{}{}{}", launch.name, aligned(launch_facts(launch)), aligned(access_table(launch)),
                    aligned(branch_table(launch)));
    // Last, where a terminal leaves them in sight.
    text += explanation.problems.empty() ? "No problems found.\n" : "Problems\n";
    for (const auto& problem : explanation.problems) {
        text += cat("  {}{}\n    try: {}\n", line_of(problem.where) > 0 ? cat("line {}: ", line_of(problem.where)) : "",
                    problem.message, problem.advice);
        if (!problem.transform.empty()) text += cat("         {}\n", problem.transform);
    }
    return text;
}

}  // namespace polyc::explanation
