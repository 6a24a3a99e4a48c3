// Loops that are sequential only by the way they are written: they overwrite what they have read, or their parallel
// instructions share them with a recurrence.

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "autoschedule/search/steps.h"
#include "transforms/staging/old_values.h"

namespace polyc::autoschedule {
namespace {

Inames loops_around(const Instruction& instruction, const std::string& loop) {
    return {instruction.inames.begin(), std::ranges::find(instruction.inames, loop)};
}

/// The outermost loop before which a copy would free the loop of a dependence. Empty if there is none.
std::string place_for_copy(const Analysis& part, const Dependence& dependence, NameSet& tried) {
    const Inames& nest = part.instruction(dependence.first).inames;
    const auto carrier =
        std::ranges::find_if(nest, [&](const std::string& loop) { return part.carries(loop, dependence); });
    const auto is_recurrence = [&](const Dependence& other) {
        return other.is_flow && other.first == other.second && other.first == dependence.first &&
               part.carries(*carrier, other);
    };
    if (carrier == nest.end() || any_of(part.dependences(), is_recurrence)) return "";
    for (auto loop = nest.begin(); loop <= carrier; ++loop) {
        if (!tried.insert(cat("{} {}", dependence.variable, *loop)).second) continue;
        const auto reads = transforms::reads_of_old_values(part.kernel(), dependence.variable, *loop);
        if (any_of(reads, [&](const ir::Access& read) { return read.instruction == dependence.first; })) return *loop;
    }
    return "";
}

/// Whether a statement that is worth a launch is on no cycle of dependences through the loop, but cannot be cut from
/// one as the instructions stand.
bool has_captive_work(const Analysis& part, Span span, const std::string& loop) {
    constexpr double least_operations = 8;
    const Inames outer = loops_around(part.instruction(span.first), loop);
    std::vector<const Dependence*> carried;
    std::map<std::size_t, std::set<std::size_t>> later;
    for (std::size_t i = span.first; i < span.end; ++i) later[i] = {i};
    for (const auto& dependence : part.dependences()) {
        if (!span.has(dependence.first) || !span.has(dependence.second) || !part.holds_within(dependence, outer))
            continue;
        later[dependence.first].insert(dependence.second);
        if (part.carries(loop, dependence)) carried.push_back(&dependence);
    }
    if (carried.empty()) return false;
    for (const auto& between : later)
        for (auto& from : later)
            if (from.first != between.first && from.second.contains(between.first))
                from.second.insert(between.second.begin(), between.second.end());
    return any_of(later, [&](const auto& entry) {
        const std::size_t i = entry.first;
        const Instruction& instruction = part.instruction(i);
        const bool is_worth_it = !instruction.targets[0]->args.empty() || part.operations(i) >= least_operations ||
                                 instruction.kind == Instruction::Kind::Update;
        return instruction.has_iname(loop) && is_worth_it && !any_of(carried, [&](const Dependence* dependence) {
                   return later.at(i).contains(dependence->first) && later.at(dependence->second).contains(i);
               });
    });
}

/// From the first instruction in a loop to the last.
Span span_of_loop(const Analysis& part, const std::string& loop) {
    Span span = part.span();
    while (!part.instruction(span.first).has_iname(loop)) ++span.first;
    while (!part.instruction(span.end - 1).has_iname(loop)) --span.end;
    return span;
}

}  // namespace

void offer_copies(const Analysis& part, Rewrites& offers) {
    NameSet tried;
    for (const auto& dependence : part.dependences()) {
        if (dependence.is_flow || part.kernel().variable(dependence.variable).shape.empty()) continue;
        const std::string loop = place_for_copy(part, dependence, tried);
        if (loop.empty()) continue;
        const auto apply = [&part, loop, array = dependence.variable](Draft& draft) {
            draft.comment(cat("Later iterations of {} overwrite what earlier ones read of {}.", loop, array));
            draft.call("read_from_copy", {array, draft.detach({loop}, match_of(part.kernel(), part.span()))[0]});
            return true;
        };
        offers.push_back({apply, 2 * latencies::launch});
    }
}

void offer_fissions(const Analysis& part, Rewrites& offers) {
    for (const auto& loop : part.loops_in(part.span(), {})) {
        const Span span = span_of_loop(part, loop);
        if (span.end - span.first < 2 || !part.carries(loop)) continue;
        const auto is_captive = [&](Span piece) {
            return part.instruction(piece.first).has_iname(loop) && has_captive_work(part, piece, loop);
        };
        if (!any_of(separable_parts(part, span, loops_around(part.instruction(span.first), loop)), is_captive))
            continue;
        const auto apply = [&part, loop](Draft& draft) {
            draft.comment(cat("Some instructions in the loop over {} are parallel by themselves.", loop));
            draft.call("fission_loop", {draft.detach({loop}, match_of(part.kernel(), part.span()))[0]});
            return true;
        };
        offers.push_back({apply, 2 * latencies::launch});
    }
}

}  // namespace polyc::autoschedule
