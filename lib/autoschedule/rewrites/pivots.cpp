#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"

namespace polyc::autoschedule {
namespace {

/// For each inner loop of an update in place, where it writes what its other iterations read: `i - k` for a row `k`.
std::vector<Affine> pivots_of(const Analysis& analysis, std::size_t index) {
    const Instruction& instruction = analysis.instruction(index);
    std::vector<Affine> pivots;
    for (std::size_t depth = 1; depth < instruction.inames.size(); ++depth) {
        const std::string& loop = instruction.inames[depth];
        std::optional<Affine> pivot;
        for (const auto& read : analysis.array_accesses(index)) {
            if (read.is_write || read.expr->name != instruction.targets[0]->name) continue;
            const Set same_cell =
                schedule::may_agree(read.expr->args, instruction.targets[0]->args).onto([&](const std::string& name) {
                    return name == loop || name == instruction.inames[0] || analysis.kernel().is_parameter(name);
                });
            if (!same_cell.involves(loop)) continue;
            if (const auto value = same_cell.solved_for(loop); value && value->floors.empty())
                pivot = Affine::name(loop) - *value;
        }
        if (pivot) pivots.push_back(*pivot);
    }
    return pivots;
}

/// Runs the iterations before, at and after each pivot as instructions of their own.
bool partition(Draft& draft, const Analysis& analysis) {
    constexpr std::size_t most_pivots = 2;
    const Span span = analysis.span();
    const std::vector<Affine> pivots =
        span.end - span.first == 1 ? pivots_of(analysis, span.first) : std::vector<Affine>();
    if (pivots.empty() || pivots.size() > most_pivots) return false;
    std::vector<Conjunction> parts = {{}};
    for (const Affine& pivot : pivots) {
        std::vector<Conjunction> finer;
        for (const auto& part : parts)
            for (const Constraint& side : {less(pivot, {}), equal(pivot, {}), less({}, pivot)})
                finer.emplace_back(part).push_back(side);
        parts = std::move(finer);
    }
    parts.pop_back();
    draft.comment("Only the cells that all iterations read stand in the way of threads.");
    const auto conditions = mapped(parts, [&](const auto& part) { return ir::to_string(Set(part)); });
    draft.call("partition_instruction", {analysis.instruction(span.first).id, conditions});
    return true;
}

}  // namespace

void offer_pivots(const Analysis& part, Rewrites& offers) {
    constexpr double least_microseconds = 150;
    if (part.calls().target.is_cpu() || part.span().end - part.span().first != 1 || part.dependences().empty()) return;
    offers.push_back({[&part](Draft& draft) { return partition(draft, part); },
                      std::max(least_microseconds, 2 * ideal_microseconds(part, part.span())), true});
}

}  // namespace polyc::autoschedule
