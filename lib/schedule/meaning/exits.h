#pragma once

// Loops that end on data. To sets and to the check, a `while` is a counted loop whose instructions are under a
// condition that stays false once it has failed:
//
//     going = True
//     for turn
//         condition = going and CONDITION
//         going = condition
//         if condition ...
//
// Leaving it early thus changes no result. Only a loop that has no bound of its own must be left.

#include "schedule/loop_tree.h"

namespace polyc::schedule {

struct Exit {
    /// Unless they hold before an iteration, neither that one nor a later one does anything.
    std::vector<Expr> predicates;
    Set points;  ///< Where they can be tested, outside the loop.
    bool is_endless = false;
    std::size_t latch = 0;  ///< The instruction `going = condition`.
};

/// Nothing unless all that the loop holds is one `while`.
std::optional<Exit> exit_of(const ir::Kernel& kernel, const LoopNode& loop);

/// Whether it is the latch of a `while` with no bound, whose iname's domain is only a stand-in.
bool ends_endless_loop(const ir::Kernel& kernel, const Instruction& instruction);

}  // namespace polyc::schedule
