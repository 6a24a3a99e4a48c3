#pragma once

// Indices such as `i * n + j`, which sets cannot hold.

#include "import/program.h"

namespace polyc::import {

/// The factors of a product, or else `index` itself.
std::vector<Expr> factors_of(const Expr& index);

struct Term {
    std::int64_t coefficient = 1;
    std::vector<Expr> factors;
};
/// The products that an index is the sum of, once it is multiplied out.
std::vector<Term> terms_of(const Expr& index);
Expr product_of(const Term& term);
/// Null unless the division leaves nothing, whatever the names stand for.
Expr exact_quotient(const Expr& index, const Expr& divisor);

/// How much `index` grows when `name` grows by one.
Expr slope_of(const Expr& index, const std::string& name);

/// `index == quotient * divisor + remainder`
struct Division {
    Expr quotient;
    Expr remainder;
};

/// The ways to divide by an affine divisor that leave an affine remainder. They differ by small multiples of it, since
/// only the ranges of the inames can tell that `i * n + n - 1` is in row `i`.
std::vector<Division> divisions(const Expr& index, const Expr& divisor);

}  // namespace polyc::import
