// A grid is sized before its launch, so a loop that data bound cannot be on it. Its rounds of a fixed length can.

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

bool could_be_on_grid(const Analysis& part, const std::string& loop) {
    const auto is_reduced_over = [&](const Dependence& dependence) {
        return part.kernel().variable(dependence.variable).role == ir::Variable::Role::Accumulator &&
               part.instruction(dependence.first).has_iname(loop) &&
               !part.instruction(dependence.second).has_iname(loop);
    };
    return !part.carries(loop) && !any_of(part.dependences(), is_reduced_over);
}

/// The outermost ragged loops that share a launch with something else only because a scalar bounds them.
Inames loops_tied_by_bounds(const Analysis& part) {
    Inames tied;
    for (std::size_t i = part.span().first; i < part.span().end; ++i) {
        const Instruction& member = part.instruction(i);
        const auto loop =
            std::ranges::find_if(member.inames, [&](const auto& one) { return part.as_ragged(one) != nullptr; });
        if (loop == member.inames.end()) continue;
        const auto ties_it = [&](const Instruction& other) {
            return !other.has_iname(*loop) && any_of(member.bounds, [&](const Expr& bound) {
                if (!other.writes(bound->name)) return other.has_bound(bound->name);
                const auto is_time_step = [&](const auto& outer) {
                    return !other.has_iname(outer) && part.carries(outer);
                };
                const auto is_computed = [&](const auto& name) {
                    return part.kernel().variable(name).role == ir::Variable::Role::Accumulator;
                };
                return std::any_of(member.inames.begin(), loop, is_time_step) ||
                       any_of(variables_read(other), is_computed);
            });
        };
        if (any_of(part.kernel().instructions, ties_it)) add_once(tied, *loop);
    }
    return tied;
}

}  // namespace

void offer_own_bounds(const Analysis& part, Rewrites& offers) {
    const Inames loops = loops_tied_by_bounds(part);
    if (loops.empty()) return;
    const auto apply = [loops](Draft& draft) {
        for (const auto& loop : loops) draft.call("copy_bounds", {loop});
        return true;
    };
    offers.push_back({apply, ideal_microseconds(part, part.span())});
}

void offer_rounds(const Analysis& part, Rewrites& offers) {
    static constexpr double longest_round = 1 << 30;
    const Inames loops = filtered(part.loops_in(part.span(), {}), [&](const std::string& loop) {
        const RaggedLoop* ragged = part.as_ragged(loop);
        return ragged != nullptr && ragged->walks_array && !part.finds_one_value(loop) && could_be_on_grid(part, loop);
    });
    if (loops.empty()) return;
    const auto apply = [&part, loops](Draft& draft) {
        draft.comment(cat("Data bound {}. One round is as long as the arrays suggest.", join(loops)));
        for (const auto& loop : loops) {
            // Whole blocks and vectors then fit a long round.
            const double trips = std::min(part.trips(part.span(), loop), longest_round);
            const std::int64_t unit = std::clamp<std::int64_t>(power_of_two_above(trips) / 16, 1, 4096);
            const std::string own = draft.detach({loop}, match_of(part.kernel(), part.span()))[0];
            draft.call("split_iname",
                       {own, ceil_divide(static_cast<std::int64_t>(trips), unit) * unit,
                        named("outer_iname", draft.kernel().fresh_name(own + "_round")), named("outer_tag", "for")});
        }
        return true;
    };
    offers.push_back({apply, ideal_microseconds(part, part.span())});
}

}  // namespace polyc::autoschedule
