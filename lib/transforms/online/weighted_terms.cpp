#include "transforms/online/weighted_terms.h"

#include <cmath>

#include "support/scalar_types.h"

namespace polyc::transforms {
namespace {

bool is_exponential(const Expr& expr) {
    return expr->op == Op::Call && (expr->name == "exp" || expr->name == "exp2" || expr->name == "fast_exp");
}

/// `x - peak`, however it is spelt.
bool is_difference(const Expr& expr, const TermFacts& facts) {
    if (expr->op != Op::Subtract && expr->op != Op::Add) return false;
    for (std::size_t side = 0; side < 2; ++side) {
        const Expr& peak = expr->args[side];
        const bool is_subtracted =
            expr->op == Op::Subtract ? facts.is_peak(peak) : peak->op == Op::Negate && facts.is_peak(peak->args[0]);
        if (is_subtracted && facts.is_compared(expr->args[1 - side])) return true;
    }
    return false;
}

bool is_plainly_positive(const Expr& value) {
    if (value->op == Op::Integer) return value->integer > 0;
    if (value->op == Op::Float) return value->real > 1e-30;
    const bool keeps_sign = (value->op == Op::Call && (value->name == "sqrt" || value->name == "rsqrt")) ||
                            (value->op == Op::Cast && (value->type == Type::F32 || value->type == Type::F64)) ||
                            value->op == Op::Multiply || value->op == Op::Divide;
    return keeps_sign && all_of(value->args, is_plainly_positive);
}

class TermMatcher {
  public:
    explicit TermMatcher(const TermFacts& facts) : facts_(facts) {}

    WeightedTerm run(const Expr& term) {
        result_.early = without_late_factors(term, true);
        return result_;
    }

  private:
    [[noreturn]] static void refuse_part(const Expr& part, const std::string& reason) {
        Refusal({}, cat("this sum cannot be rescaled as the maximum grows: {}", reason))
            .note(part->where, "this is the part")
            .help("write its terms as exp((x - peak) * scale) times other factors, or leave it out with 'within'")
            .raise();
    }

    bool is_weighted(const Expr& expr) const { return has_weight(expr, facts_.is_peak); }

    /// Where the weight is in a product or a quotient of two.
    static std::optional<std::size_t> scaled_side(const Expr& expr, const std::function<bool(const Expr&)>& holds) {
        if (expr->op != Op::Multiply && expr->op != Op::Divide) return std::nullopt;
        const bool is_first = holds(expr->args[0]);
        if (is_first == holds(expr->args[1]) || (expr->op == Op::Divide && !is_first)) return std::nullopt;
        return is_first ? 0 : 1;
    }

    void check_exponent(const Expr& exponent) const {
        if (is_difference(exponent, facts_)) return;
        if (exponent->op == Op::Negate) return check_exponent(exponent->args[0]);
        const auto side = scaled_side(exponent, [&](const Expr& part) { return has_node(part, facts_.is_peak); });
        if (!side)
            refuse_part(exponent, "its exponent does not subtract the maximum from the very value that is compared");
        const Expr& scale = exponent->args[1 - *side];
        if (facts_.varies(scale) || facts_.is_late(scale))
            refuse_part(scale, "the scale in its exponent is not the same for all terms, or is not known in time");
        check_exponent(exponent->args[*side]);
    }

    /// Whether it is a weight, which is at most 1, times a number that every float holds.
    static bool stays_small(const Expr& value) {
        static constexpr double largest = 448;
        const auto is_small_number = [](const Expr& one) {
            return one->op == Op::Float
                       ? std::abs(one->real) <= largest
                       : one->op == Op::Integer && std::abs(static_cast<double>(one->integer)) <= largest;
        };
        if (value->op == Op::Cast) return stays_small(value->args[0]);
        return is_exponential(value) || (value->op == Op::Multiply && any_of(value->args, is_exponential) &&
                                         any_of(value->args, is_small_number));
    }

    /// Only a factor of the whole term can wait for the end of the sum.
    Expr without_late_factors(const Expr& part, bool is_whole) {
        if (is_exponential(part)) {
            check_exponent(part->args[0]);
            if (result_.weight && !same(result_.weight, part)) refuse_part(part, "it has two different weights");
            return result_.weight = part;
        }
        const bool only_rounds = (part->op == Op::Cast && (!part->type || is_float(*part->type))) ||
                                 (part->op == Op::Call && part->name == "tf32");
        if (part->op == Op::Cast && facts_.may_saturate(part) && !stays_small(part->args[0]))
            refuse_part(part, "a float of 8 bits may clamp a term that is only large until it is rescaled");
        if (only_rounds || part->op == Op::Negate)
            return with_args(part, {without_late_factors(part->args[0], is_whole)});
        if ((part->op == Op::Add || part->op == Op::Subtract) && is_weighted(part->args[0]) &&
            is_weighted(part->args[1]))
            return with_args(part,
                             {without_late_factors(part->args[0], false), without_late_factors(part->args[1], false)});

        const auto side = scaled_side(part, [&](const Expr& factor) { return is_weighted(factor); });
        if (!side) refuse_part(part, "its terms are not proportional to one exponential");
        std::vector<Expr> args = part->args;
        args[*side] = without_late_factors(args[*side], is_whole);
        const Expr& factor = args[1 - *side];
        if (!facts_.is_late(factor)) return with_args(part, std::move(args));
        if (facts_.varies(factor) || !is_whole)
            refuse_part(factor, "a factor is only known after the maximum, and is not the same for all terms");
        result_.late = [inner = result_.late, op = part->op, factor](const Expr& one) {
            return make(op, {inner(one), factor});
        };
        return args[*side];
    }

    const TermFacts& facts_;
    WeightedTerm result_;
};

}  // namespace

bool has_weight(const Expr& expr, const std::function<bool(const Expr&)>& is_peak) {
    return has_node(expr, [&](const Expr& node) { return is_exponential(node) && has_node(node, is_peak); });
}

WeightedTerm as_weighted_term(const Expr& term, const TermFacts& facts) {
    return TermMatcher(facts).run(term);
}

bool vanishes_at_lowest(const Expr& weight, const TermFacts& facts) {
    if (is_difference(weight, facts)) return !facts.is_peak(weight->args[0]);
    return weight->op != Op::Negate && all_of(weight->args, [&](const Expr& part) {
               return has_node(part, facts.is_peak) ? vanishes_at_lowest(part, facts) : is_plainly_positive(part);
           });
}

Expr reweighted(const Expr& weight, const TermFacts& facts, const Expr& compared, const Expr& peak) {
    if (facts.is_peak(weight)) return peak;
    if (!has_node(weight, facts.is_peak)) return weight;
    return with_args(weight, mapped(weight->args, [&](const Expr& part) {
                         const bool is_compared = is_difference(weight, facts) && !has_node(part, facts.is_peak);
                         return is_compared ? compared : reweighted(part, facts, compared, peak);
                     }));
}

}  // namespace polyc::transforms
