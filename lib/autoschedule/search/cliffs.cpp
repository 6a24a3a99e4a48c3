#include "autoschedule/search/cliffs.h"

#include <cmath>

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

/// In how many iterations of a loop around it a reduction takes a typical term, given that no term depends on that
/// loop.
double times_taken(const Analysis& analysis, std::size_t index, const std::string& loop) {
    const Instruction& update = analysis.instruction(index);
    Set points = analysis.typical_points(index);
    for (const auto& iname : update.inames) {
        if (analysis.instruction(index + 1).has_iname(iname)) continue;
        // Ranges from data may well lie side by side.
        if (!update.bounds.empty() && loops_moving_range(analysis.kernel(), update, iname, {loop}).contains(loop))
            return 1;
        points = around_middle(points, iname, points.range(Affine::name(iname)));
    }
    const auto takers = points.range(Affine::name(loop)).length();
    return std::min(analysis.trips(index, loop), takers ? static_cast<double>(*takers) : HUGE_VAL);
}

/// A reduction that takes the same terms again in each iteration of a long loop around it.
std::optional<Warning> find_repeated_work(const Analysis& analysis, Span span, const std::string& scanned) {
    constexpr double least_trips = 64;
    for (std::size_t i = span.first; i < span.end; ++i) {
        const Instruction& update = analysis.instruction(i);
        if (update.kind != Instruction::Kind::Update || analysis.instruction(i + 1).kind != Instruction::Kind::Finish)
            continue;
        const Inames& around = analysis.instruction(i + 1).inames;
        if (analysis.points(i, around) < least_trips) continue;
        for (const auto& loop : loops_with_same_terms(analysis.kernel(), i))
            if (loop != scanned && times_taken(analysis, i, loop) >= least_trips)
                return Warning{update.statement_id(),
                               cat("this reduction takes the same terms again for each '{}', so it does far more work "
                                   "than it needs",
                                   loop),
                               "keep a running value, or take the reduction once, outside that loop"};
    }
    return std::nullopt;
}

/// Whether few threads are at work, or each launch is over before the next has started.
bool leaves_gpu_idle(const Mapping& mapping, const Card& card) {
    const auto enough_threads = static_cast<double>(card.multiprocessors * card.warps * warp_size) / 16;
    // A family that writes its own loop on the host has made the best of a sequential one.
    if (any_of(mapping.loads, [](const Load& load) { return load.count > 1; })) return false;
    return all_of(mapping.loads, [&](const Load& load) {
        return load.blocks * static_cast<double>(load.threads) < enough_threads ||
               estimate(load, card).bound() == "launches";
    });
}

struct Culprit {
    const Dependence* dependence = nullptr;
    std::string loop;
    double trips = 1;
};

/// The longest loop around the launch's instructions that a dependence keeps in order.
Culprit find_culprit(const Analysis& analysis, const PlannedLaunch& launch) {
    Culprit found;
    for (const Dependence& dependence : analysis.dependences()) {
        if (!launch.step->span.has(dependence.second)) continue;
        Inames outer;
        for (const auto& loop : analysis.instruction(dependence.second).inames) {
            if (!analysis.instruction(dependence.first).has_iname(loop)) break;
            const double trips = analysis.trips(dependence.second, loop);
            // A value that is passed on says more than a cell that is reused.
            const bool is_better = trips > found.trips || (trips == found.trips && found.dependence != nullptr &&
                                                           dependence.is_flow && !found.dependence->is_flow);
            if (is_better && analysis.crosses(dependence, outer, loop, loop)) found = {&dependence, loop, trips};
            outer.push_back(loop);
        }
    }
    return found;
}

Warning describe_culprit(const Analysis& analysis, const Culprit& culprit) {
    const Dependence& dependence = *culprit.dependence;
    const std::string& array = dependence.variable;
    const Instruction& later = analysis.instruction(dependence.second);
    std::string doubt;
    for (const std::size_t i : {dependence.first, dependence.second}) {
        const auto starts_anew = [&](const std::string& name) {
            return analysis.as_ragged(name) != nullptr && analysis.as_ragged(name)->starts_with.contains(culprit.loop);
        };
        for (const auto& access : analysis.array_accesses(i)) {
            if (access.expr->name != array) continue;
            const Expr cell = inline_rules(access.expr);
            if (doubt.empty() && any_of(variables_in(cell), starts_anew)) doubt = "since data decide the range of each";
            if (!all_of(cell->args, ir::is_affine)) doubt = "whose subscripts are not affine";
        }
    }
    const auto because = [&](const std::string& reason, const std::string& remedy) {
        return Warning{
            later.statement_id(),
            cat("most of the GPU is idle, because the loop '{}' has to run in order: {}", culprit.loop, reason),
            remedy};
    };
    if (!doubt.empty())
        return because(
            cat("its iterations may touch the same cell of '{}', {}", array, doubt),
            cat(R"(if no two of them do, call assume_distinct("{}", "{}") before auto_schedule(){})", array,
                culprit.loop, dependence.is_flow ? "; if they only add to it, mark the update {atomic}" : ""));
    if (!dependence.is_flow)
        return because(cat("an iteration overwrites a cell of '{}' that an earlier one uses", array),
                       "write to another array, or give each iteration cells of its own");
    return because(cat("an iteration reads a value of '{}' that an earlier one writes", array),
                   "if that is a total, write it as a reduction; else pass several independent problems in one call, "
                   "or run it on the device 'cpu'");
}

}  // namespace

std::optional<Warning> find_cliff(const Analysis& analysis, const PlannedLaunch& launch, const Mapping& mapping) {
    constexpr double least_microseconds = 250;
    constexpr double least_loss = 10;
    const Span span = launch.step->span;
    const double microseconds = launch.count * mapping.microseconds;
    if (microseconds < least_microseconds) return std::nullopt;
    if (auto repeated = find_repeated_work(analysis, span, mapping.scanned)) return repeated;
    if (analysis.calls().target.is_cpu() || !leaves_gpu_idle(mapping, analysis.card()) ||
        microseconds < least_loss * ideal_microseconds(analysis, span))
        return std::nullopt;
    if (const Culprit culprit = find_culprit(analysis, launch); culprit.dependence != nullptr)
        return describe_culprit(analysis, culprit);
    return Warning{analysis.instruction(span.end - 1).statement_id(),
                   "most of the GPU is idle, because auto_schedule has found no way to spread these loops over it",
                   "'polyc schedule' prints its plan, which can be edited"};
}

}  // namespace polyc::autoschedule
