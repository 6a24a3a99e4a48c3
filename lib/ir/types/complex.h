#pragma once

// Complex numbers in expressions. A literal is a call that joins two Floats, and so is a real value that meets one.

#include "ir/kernel.h"
#include "ir/types/functions.h"

namespace polyc::ir {

/// `complex(re, im)`. Its name is hidden, so that a rule called `complex` cannot capture a literal.
constexpr LanguageFunction complex_of_parts = {.name = "#complex", .arity = 2, .is_hidden = true};

inline bool is_made_of_parts(const Expr& expr) {
    return expr->op == Op::Call && expr->name == complex_of_parts.name;
}
inline bool is_complex_literal(const Expr& expr) {
    return is_made_of_parts(expr) && expr->args[0]->op == Op::Float && expr->args[1]->op == Op::Float;
}
/// With no type, it adapts.
Expr complex_literal(double real, double imaginary, std::optional<Type> type = {}, const Location& where = {});

bool has_complex_type(const Expr& typed);

/// A typed product or quotient with its real factor or divisor as the float that it is, which then only scales the
/// other operand's parts. Anything else comes back as it is.
Expr with_real_factor(const Expr& typed);

class Typer;
/// Refuses what has no meaning for complex numbers. Types widen while they are inferred, so they must be settled.
void check_complex_values(const Kernel& kernel, const Typer& typer);

}  // namespace polyc::ir
