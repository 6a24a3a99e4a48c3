#pragma once

// The unscheduled kernel fixes each operation's type, and whether it is exact index arithmetic or typed arithmetic that
// wraps. Types may only be given after the transforms, so each node carries its *origin*: its number in that kernel.
// What a transform puts in a node's place is a *stand-in* with that node's number, and gets that node's type once there
// is one (stand_ins.cpp). schedule/check/arithmetic.cpp checks the outcome.

#include "ir/kernel.h"

namespace polyc::ir {

/// Numbers the nodes of a kernel that is to be an unscheduled one.
void assign_origins(Kernel& kernel);

/// Keeps each condition and subscript that may wrap, with the types known so far, from ever counting as affine.
void mark_wrapping(Kernel& kernel);

/// Whether an expression of indices has an unsigned type, or a part that may wrap, when it is computed as a value.
bool is_unsigned_arithmetic(const Kernel& kernel, const Expr& expr);

/// The expression, with its rules applied, that each number stands for in an unscheduled kernel.
std::map<std::uint32_t, Expr> expressions_by_origin(const Kernel& unscheduled);

/// `expr`, which as a value is to have the type of `literal`. Index arithmetic stays exact up to that conversion.
Expr typed_like(const Expr& expr, const Expr& literal);

/// `read`, which takes the place of an integer parameter. A narrow one counts as i32 even where no operator widens it.
Expr as_data(const Variable& parameter, const Expr& read);

/// The index arithmetic whose value a read of data holds, or null.
using FormerIndex = std::function<Expr(const Expr&)>;
/// Where data has taken the place of indices, has the subscripts and conditions that were exact computed in 64 bits.
/// `former` is asked about each Element. `on_exact` is told of those that stand where the arithmetic was exact.
Expr keep_exact(const Expr& expr, bool is_condition, const FormerIndex& former,
                const std::function<void(const Expr&)>& on_exact = {});
void keep_exact(Instruction& instruction, const FormerIndex& former,
                const std::function<void(const Expr&)>& on_exact = {});

/// Gives what transforms have substituted the types of what it replaced. The kernel's unscheduled kernel must have its
/// types. Its own tiles need none yet.
void pin_stand_ins(Kernel& kernel, Type iname_type);

/// A tile of float literals is f64 at first. This makes it f32 where all of its readers take it as that.
void narrow_tiles_of_literals(Kernel& kernel, Type iname_type);

}  // namespace polyc::ir
