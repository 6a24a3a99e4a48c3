#pragma once

// Which write a read sees.

#include "gradient/equations.h"

namespace polyc::autodiff {

/// An access by the instruction at this position, or after the last one if that is past the end.
struct Site {
    std::size_t instruction = 0;
    Expr cell;
    Set domain;
};

/// In `domain`, the read sees what `writer` wrote at `iteration`.
struct LastWrite {
    std::size_t writer = 0;
    Set domain;
    std::vector<Expr> iteration;
};

/// The writes must have affine subscripts, as must the read. Nothing if an iteration has no formula.
std::optional<std::vector<LastWrite>> last_writes(const System& system, const std::vector<Site>& writes,
                                                  const Site& read);

/// The iterations of the read that come after some write of their cell.
Set written_before(const System& system, const std::vector<Site>& writes, const Site& read);

/// The inames that part the lifetimes of a temporary's cell.
Names lifetime_inames(const Instruction& instruction, const Expr& cell);

}  // namespace polyc::autodiff
