#pragma once

// The instructions that fill and store tiles.

#include "schedule/plan.h"

namespace polyc::schedule {

/// An instruction that does nothing but copy cells.
struct PlainCopy {
    Expr source;
    /// Where this fails, it writes a zero and reads nothing. Null if it never does.
    Expr condition;
};
std::optional<PlainCopy> as_plain_copy(const Instruction& instruction);

/// A copy, and the steps of the reductions that were copied with it, in the kernel's order.
std::vector<std::size_t> copy_with_its_reductions(const ir::Kernel& kernel, std::size_t copy);

/// A copy's loops count from its tile's first cell, and the loops that use the tile need not: a window starts anywhere.
/// Where the two are split alike, a cell would then be copied by one thread and used by another, which cannot see it.
/// This gives the kernel in which such copies count as their users do, or nothing if there are none.
/// The plan must have its launches, and not yet its storage.
std::optional<ir::Kernel> with_copies_in_step(const Plan& plan);

}  // namespace polyc::schedule
