// A product that is written as `c[i, j] = c[i, j] + a[i, k] * b[k, j]` gets tiles once it is a sum.

#include "transforms/reductions/accumulations.h"

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::autoschedule {

void offer_sums(const Analysis& part, Rewrites& offers) {
    constexpr double least_trips = 16;
    for (std::size_t i = part.span().first; i < part.span().end; ++i) {
        const Instruction& update = part.instruction(i);
        const auto side = transforms::side_of_term(update);
        if (!side) continue;
        const NameSet of_cell = transforms::inputs_of(update, update.targets[0]);
        const NameSet of_term = transforms::inputs_of(update, update.values[0]->args[*side]);
        const Inames loops = filtered(update.inames, [&](const std::string& loop) {
            return !of_cell.contains(loop) && of_term.contains(loop) && part.trips(i, loop) >= least_trips;
        });
        NameSet read = ir::variables_read({.values = {update.values[0]->args[*side]}});
        const auto is_side = [&](const std::string& loop) { return of_cell.contains(loop) && of_term.contains(loop); };
        if (loops.empty() || std::ranges::count_if(update.inames, is_side) < 2 ||
            read.contains(update.targets[0]->name))
            continue;
        // A factor that is set outside the innermost loop would hold the loops in their order.
        std::erase_if(read, [&](const std::string& name) {
            const auto sets_it = [&](const Instruction& other) {
                return other.writes(name) && other.has_iname(loops[0]);
            };
            const ir::Variable& variable = part.kernel().variable(name);
            return !variable.is_temporary() || !variable.shape.empty() || !any_of(part.kernel().instructions, sets_it);
        });
        if (any_of(read, [&](const auto& name) {
                return part.kernel().variable(name).role != ir::Variable::Role::Temporary;
            }))
            continue;
        const auto apply = [id = update.id, loops, read](Draft& draft) {
            draft.comment(cat("The terms of {} may be added in any order.", join(loops)));
            for (const auto& scalar : read) draft.call("assignment_to_subst", {scalar});
            draft.call("make_sum", {id, join(loops)});
            return true;
        };
        offers.push_back({apply, ideal_microseconds(part, part.span()) / most_gain_of_tiles});
    }
}

}  // namespace polyc::autoschedule
