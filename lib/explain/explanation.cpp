#include "explain/explanation.h"

#include <polyc/explain.h>

#include "domain/budget.h"
#include "driver/api/kernel_access.h"
#include "support/guest.h"

namespace polyc::explanation {
namespace {

/// Empty if there is no NVRTC.
std::map<std::string, runtime::Resources> resources_of(const Subject& subject, const Card& card) {
    try {
        return runtime::compiled_resources(subject.compiled.text,
                                           runtime::arch_for(subject.compiled.entry_points(), card.target().name()));
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Environment) throw;
        return {};
    }
}

std::vector<LaunchReport> describe_launches(const Subject& subject, const Card& card) {
    const auto resources = resources_of(subject, card);
    std::vector<LaunchReport> reports;
    for (const Trace& trace : trace_program(subject.program, subject.sizes)) {
        const std::size_t index = reports.size();
        const codegen::DeviceFunction& function = subject.program.functions[index];
        LaunchReport report{.name = subject.compiled.functions[index].entry.name,
                            .block = function.block(),
                            .trace = trace,
                            .shared_bytes = function.shared_bytes()};
        for (const auto& access : trace.accesses) report.accesses.push_back(describe_access(subject, index, access));
        if (resources.contains(report.name)) report.resources = resources.at(report.name);
        report.occupancy = occupancy_of(card, report.threads(),
                                        report.resources.value_or(runtime::Resources()).registers, report.shared_bytes);
        report.estimate = estimate_launch(report, subject.work, card);
        reports.push_back(std::move(report));
    }
    return reports;
}

std::vector<Traffic> sum_traffic(const std::vector<LaunchReport>& launches) {
    std::map<std::pair<Level, std::string>, Traffic> sums;
    const auto sum_of = [&](Level level, const std::string& array) -> Traffic& {
        return sums.try_emplace({level, array}, Traffic{array, level}).first->second;
    };
    for (const auto& launch : launches) {
        for (const bool is_load : {true, false}) {
            for (const auto& [array, bytes] : is_load ? launch.trace.box_loads : launch.trace.box_stores) {
                Traffic& sum = sum_of(Level::Global, array);
                (is_load ? sum.bytes_read : sum.bytes_written) += bytes;
                sum.sectors += bytes / sector_bytes;
            }
        }
        for (const auto& access : launch.accesses) {
            Traffic& sum = sum_of(access.level, access.array());
            if (access.kind != AccessKind::Store) sum.bytes_read += access.bytes();
            if (access.kind != AccessKind::Load) sum.bytes_written += access.bytes();
            if (access.level == Level::Global) sum.sectors += access.cost;
        }
    }
    return mapped(sums, [](const auto& entry) { return entry.second; });
}

std::string report(const Function& function, const Arguments& arguments, const ExplainOptions& options) {
    const Card& card = find_card(options.card);
    Explanation explanation{make_subject(function, arguments, options.types, card.target()), &card};
    explanation.launches = describe_launches(explanation.subject, card);
    explanation.traffic = sum_traffic(explanation.launches);
    const AnalysisBudget budget;
    explanation.tree = describe_tree(explanation.subject);
    explanation.instructions = describe_instructions(explanation.subject);
    explanation.problems = find_problems(explanation);
    if (options.format == ExplainFormat::Json) return to_json(explanation);
    return options.format == ExplainFormat::Html ? to_html(explanation) : to_text(explanation);
}

}  // namespace

double LaunchReport::sectors() const {
    double total = 0;
    for (const auto& access : accesses) total += access.level == Level::Global ? access.cost : 0;
    for (const auto* boxes : {&trace.box_loads, &trace.box_stores})
        for (const auto& entry : *boxes) total += entry.second / sector_bytes;
    return total;
}

double LaunchReport::bank_conflicts() const {
    double total = 0;
    for (const auto& access : accesses) total += access.bank_conflicts();
    return total;
}

}  // namespace polyc::explanation

std::string polyc::explain(const Function& function, const Arguments& arguments, const ExplainOptions& options) {
    return located_at(KernelAccess::unwrap(function.kernel())->where,
                      [&] { return as_guest([&] { return explanation::report(function, arguments, options); }); });
}
