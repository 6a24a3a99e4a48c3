// An array that each iteration of a nest fills anew ties those iterations together, and with them the loops that fill
// and read it. With a copy for each, they can all run at once, and those loops in launches of their own.

#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"

namespace polyc::autoschedule {
namespace {

/// The loops around all uses of what an instruction writes that do not move its cell. None if it is read first.
Inames loops_that_reuse(const Analysis& part, std::size_t writer) {
    const Expr& cell = part.instruction(writer).targets[0];
    const NameSet moving = variables_in(inline_rules(cell));
    Inames loops = filtered(part.instruction(writer).inames, [&](const auto& loop) { return !moving.contains(loop); });
    bool is_read = false;
    for (std::size_t i = part.span().first; i < part.span().end; ++i) {
        const bool reads = variables_read(part.instruction(i)).contains(cell->name);
        const bool writes = part.instruction(i).writes(cell->name);
        if ((reads && i <= writer) || (writes && i < writer)) return {};
        is_read = is_read || reads;
        if (reads || writes)
            std::erase_if(loops, [&](const auto& loop) { return !part.instruction(i).has_iname(loop); });
    }
    return is_read ? loops : Inames();
}

}  // namespace

void offer_scratch_copies(const Analysis& part, Rewrites& offers) {
    constexpr double most_bytes = 1 << 30;
    for (std::size_t i = part.span().first; i < part.span().end; ++i) {
        if (part.instruction(i).kind != Instruction::Kind::Assign) continue;
        const auto write = std::ranges::find(part.array_accesses(i), true, &ir::Access::is_write);
        if (write == part.array_accesses(i).end()) continue;
        const std::string array = write->expr->name;
        const Inames loops = loops_that_reuse(part, i);
        if (loops.empty() || part.points(i) * static_cast<double>(part.cell_bytes(*write)) > most_bytes) continue;
        const auto apply = [array, loops](Draft& draft) {
            draft.comment(cat("Each {} only needs {} for itself.", join(loops), array));
            draft.call("privatize_array", {array, join(loops)});
            return true;
        };
        offers.push_back({apply, ideal_microseconds(part, part.span()) / most_gain_of_tiles});
    }
}

}  // namespace polyc::autoschedule
