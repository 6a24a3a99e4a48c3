#pragma once

// Arithmetic on indices, which is exact. Unlike sets it copes with products such as `row * cols`.

#include "domain/set.h"
#include "ir/expr.h"

namespace polyc::ir {

/// What is known about Variables.
using Ranges = std::map<std::string, Interval>;

/// Whether it is integer arithmetic on Variables alone.
bool is_index(const Expr& expr);

/// Collects terms, and takes out of each quotient and remainder what divides evenly. `expr` must be an index.
Expr simplify(const Expr& expr, const Ranges& ranges = {});
/// Simplifies each subscript that is an index, wherever it is in `expr`.
Expr simplify_subscripts(const Expr& expr, const Ranges& ranges = {});

/// Holds every value that an integer expression can have.
Interval range_of(const Expr& expr, const Ranges& ranges);

/// The largest power of two up to `limit` that is sure to divide an index. `divisors` has those of Variables.
std::int64_t known_divisor(const Expr& expr, std::int64_t limit, const std::map<std::string, std::int64_t>& divisors);

using Values = std::map<std::string, std::int64_t>;
/// The value of an index, or 1 or 0 for a condition on indices. Nothing if a Variable has no value.
std::optional<std::int64_t> evaluate(const Expr& expr, const Values& values);
/// An operator on constants. Nothing if it has no integer result.
std::optional<std::int64_t> apply_operator(Op op, std::int64_t a, std::int64_t b);

}  // namespace polyc::ir
