#pragma once

#include "ir/expr.h"

namespace polyc::ir {

/// A literal that adapts, as one in the source would, unless only a u64 can hold it.
Expr to_literal(const Scalar& value);

/// A literal that adapts, and is of the same kind as `type`: an integer, a float or a complex number.
Expr adapting_zero(Type type);

/// The type of an undeclared scalar argument that has this value.
Type natural_type(const Expr& literal);

/// The literal as a value of the scalar argument `name`. Refuses an integer that does not fit, and a fraction.
Expr literal_of_type(const Expr& literal, Type type, const std::string& name);

}  // namespace polyc::ir
