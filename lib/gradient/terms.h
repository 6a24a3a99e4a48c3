#pragma once

// Products in a form where factors cancel, move out of sums and are shared between terms.

#include "gradient/equations.h"

namespace polyc::autodiff {

struct Factor {
    Expr base;
    std::int64_t power = 1;
};

/// It is zero, and not evaluated, unless its guards hold.
struct Term {
    double coefficient = 1;
    std::vector<Factor> factors;
    std::vector<Expr> guards;

    std::int64_t power_of(const Expr& base) const;
    /// Takes `base` as it is.
    void multiply(const Expr& base, std::int64_t power);
    Term rewritten(const std::function<Expr(const Expr&)>& rewriter) const;
};
using Terms = std::vector<Term>;

/// `term * value**power`, with `value` taken apart.
Term times(const System& system, Term term, const Expr& value, std::int64_t power = 1);
/// Takes out of the terms the factors that all of them have and that `accepts`, and returns those.
Term take_common_factors(const System& system, Terms& terms, const std::function<bool(const Expr&)>& accepts);
Expr sum_of(const System& system, const Terms& terms);

/// What `seed` passes on to the operand `position` of an operation, whose value is `result`. Nothing where the
/// derivative is zero. Refuses an operation that has none.
std::optional<Term> chain(const System& system, const Term& seed, const Expr& operation, std::size_t position,
                          const Expr& result);

}  // namespace polyc::autodiff
