#pragma once

// One step of a recurrence as a tuple, such that two steps after each other are again such a tuple.

#include "ir/types/typing.h"

namespace polyc::transforms {

/// The new value is `offset` if `restarts`, and otherwise `op(scale * previous, offset)`.
struct LinearStep {
    ir::Op op = ir::Op::Add;
    Type type = Type::I32;  ///< Of `offset` and `scale`.
    /// Whether a minimum or a maximum stays NaN once it is, as one does that is written as a comparison.
    bool keeps_nan = false;
    ir::Expr offset;
    ir::Expr scale;     ///< Null if it is always 1.
    ir::Expr restarts;  ///< Null if it never does.

    /// `offset`, and then those of `scale` and `restarts` that it has.
    std::vector<ir::Expr> components() const;
    /// What composes two such tuples.
    ir::StepFacts composition() const;
};

/// `value` has no rules, and is stored in a cell of the type `stored`. Refuses one that is not of that form in
/// `previous`, or whose roundings or conversions no scan could follow.
LinearStep as_linear_step(const ir::Expr& value, const ir::Expr& previous, Type stored, const ir::Typer& typer);

}  // namespace polyc::transforms
