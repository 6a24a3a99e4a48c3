#pragma once

// Puts equations into loops. They share a loop where each iteration needs only its own values, which can then be
// scalars.

#include "gradient/equations.h"

namespace polyc::autodiff {

/// A loop with its body, or else an equation.
struct Nest {
    const Equation* equation = nullptr;
    std::vector<Nest> body;
    /// Those in it, however deep. The loop is the iname number `depth` of each.
    std::vector<const Equation*> members;
    std::size_t depth = 0;
    bool is_reversed = false;
    bool is_shareable = false;
};

std::vector<Nest> nest_equations(const System& system, const std::vector<Unit>& units);

/// The values of an equation's inames up to number `depth`, which are called `names`.
Set loop_domain(const Equation& equation, std::size_t depth, const Names& names);

/// Whether `reader` takes from `writer` only what the same iteration of their loop number `depth` gives.
bool stays_in_iteration(const Equation& reader, const Equation& writer, std::size_t depth);

}  // namespace polyc::autodiff
