#pragma once

// The types that .knl gives to the expressions of a program, and the casts that make them C's.

#include "import/program.h"

namespace polyc::import {

Type type_of(const Program& program, const Expr& expr);

/// The number converted as C does, where it is a literal. Else null.
Expr converted_literal(const Expr& expr, Type type);
/// An expression of that type which converts `expr` as C does.
Expr as_type(const Program& program, const Expr& expr, Type type);
/// The same, for where .knl converts by itself, as a store does.
Expr for_conversion_to(const Program& program, const Expr& expr, Type type);

/// `operation` with its arguments from `first` on converted to `type`, by as few casts as make it computed in that.
Expr computed_in(const Program& program, const Expr& operation, Type type, std::size_t first = 0);

/// Whether it is a sum, a difference or a product of integers that do not wrap where C uses them as an offset.
bool is_exact_sum(const Program& program, const Expr& expr);
/// Replaces each of the outermost parts that hold data and are no such sums.
Expr rewrite_terms(const Program& program, const Expr& expr, const std::function<Expr(const Expr&)>& rewriter);

/// `a if condition else b` of integers, as a minimum or a maximum if it is one. Else null.
Expr as_extreme(const Expr& condition, const Expr& a, const Expr& b);

}  // namespace polyc::import
