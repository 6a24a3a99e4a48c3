#pragma once

// Proves that the assignments to a variable in a loop are a first-order linear recurrence. No order of accesses can
// show that a scan equals such a loop, so `make_scan` rests on this.

#include "transforms/scans/linear_steps.h"
#include "transforms/scans/sweeps.h"

namespace polyc::transforms {

/// A *chain* is the iterations of the sweep for one value of each other iname.
struct LinearRecurrence {
    Sweep sweep;
    std::size_t depth = 0;          ///< Of the sweep among the loops of the stamps.
    std::vector<std::size_t> body;  ///< The instructions in the sweep.
    /// Those that assign to the variable, in their order. They are in the same loops, and have the same target.
    std::vector<std::size_t> writers;
    std::vector<std::size_t> beside;  ///< The other assignments in those loops.
    NameSet inputs;                   ///< The ids of the instructions of the body whose results `value` needs.

    ir::Expr target;
    /// The cell that holds the value of the iteration before: `target` itself, or its neighbour.
    ir::Expr previous;
    Type type = Type::I32;
    /// What an iteration leaves in `target`, in terms of `previous` and of what does not depend on that.
    ir::Expr value;
    LinearStep step;

    Set domain;  ///< Where any writer runs.
    Set first;   ///< The first iteration of each chain.
    Set last;

    bool stays_in_one_cell() const { return same(target, previous); }
};

/// The types of the kernel's inputs must be known. Refuses, with the part that does not fit, unless it is one.
LinearRecurrence find_linear_recurrence(const ir::Kernel& kernel, const std::string& variable,
                                        const std::string& iname);

}  // namespace polyc::transforms
