#pragma once

#include "ir/kernel.h"

namespace polyc::ir {

/// `target = target OP operand`, where the order of several such updates changes the result by rounding at most.
struct AtomicUpdate {
    Op op;         ///< Add, Multiply, Minimum, Maximum or a bitwise operator.
    Expr operand;  ///< Typed, as the operation is.
};

/// Nothing unless the instruction is marked atomic and has that form. Any other is checked as a plain assignment.
/// The kernel's variables have their types.
std::optional<AtomicUpdate> atomic_update(const Kernel& kernel, const Instruction& instruction, Type iname_type);

/// Whether both are atomic updates of `array` that can run in any order, and at once.
bool updates_commute(const Kernel& kernel, const std::string& array, const Instruction& a, const Instruction& b);

}  // namespace polyc::ir
