#pragma once

// The algebra of `make_online`: a term is a weight, exp((x - peak) * scale), times factors. Moving the peak then
// multiplies all terms of a sum by one number.

#include "ir/kernel.h"

namespace polyc::transforms {

/// What is known of the parts of one sum's term. Its rules are inlined, and its own reductions unfolded.
struct TermFacts {
    std::function<bool(const ir::Expr&)> is_peak;
    /// Whether it is what the peak is the maximum of.
    std::function<bool(const ir::Expr&)> is_compared;
    /// Whether it reads what is only known after the maximum has started.
    std::function<bool(const ir::Expr&)> is_late;
    /// Whether it changes from term to term.
    std::function<bool(const ir::Expr&)> varies;
    /// Whether a conversion may be to a float of 8 bits, which clamps large values.
    std::function<bool(const ir::Expr&)> may_saturate;
};

struct WeightedTerm {
    ir::Expr weight;
    /// It holds the weight, and is proportional to it.
    ir::Expr early;
    /// The late factors and divisors that all terms share, applied to a 1.
    std::function<ir::Expr(const ir::Expr& one)> late = [](const ir::Expr& one) { return one; };
};

/// Whether an expression has an exponential of the peak.
bool has_weight(const ir::Expr& expr, const std::function<bool(const ir::Expr&)>& is_peak);

/// Refuses a term that has another form, at the part that does not fit.
WeightedTerm as_weighted_term(const ir::Expr& term, const TermFacts& facts);

/// Whether a weight is sure to be 0 at an `x` of -inf, as it is with a scale that is plainly positive.
bool vanishes_at_lowest(const ir::Expr& weight, const TermFacts& facts);

/// A weight with other values in place of `x` and of the peak.
ir::Expr reweighted(const ir::Expr& weight, const TermFacts& facts, const ir::Expr& compared, const ir::Expr& peak);

}  // namespace polyc::transforms
