#pragma once

// The forms in which C accumulates, and the statements that do the same with a reduction.

#include "import/program.h"

namespace polyc::import {

/// `target = combine(target, term)`
struct Accumulation {
    Expr target;
    Expr term;
    std::string reduction;  ///< "sum", "product", "min" or "max".
    bool subtracts = false;
    /// Of floats: it compares, so that a NaN in the target stays, where `fmin` and `fmax` would drop it.
    bool compares = false;
};

/// An assignment, or an `if` such as `if (x > best) best = x`.
std::optional<Accumulation> as_accumulation(const Program& program, const Statement& statement);
/// What leaves the target as it is.
Expr neutral_term(const Program& program, const Accumulation& accumulation);
/// `start` combined with `total`, a reduction of the terms. If the accumulation compares, each may be used twice.
Expr combined(const Program& program, const Accumulation& accumulation, const Expr& start, const Expr& total);

}  // namespace polyc::import
