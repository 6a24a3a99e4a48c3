#include "ir/affine_conversion.h"

#include "ir/index_math.h"
#include "support/integers.h"

namespace polyc::ir {
namespace {

/// `value / denominator`, where `when` holds.
struct Case {
    Set when;
    Affine value;
    std::int64_t denominator = 1;
};
using Cases = std::optional<std::vector<Case>>;

constexpr std::size_t most_cases = 64;

/// Adds `factor * expr` to `sum`. False unless it is sums and constant multiples of Variables, as most subscripts are.
bool add_linear(const Expr& expr, std::int64_t factor, Affine& sum) {
    const auto& args = expr->args;
    const auto is_number = [](const Expr& arg) { return arg->op == Op::Integer && !is_huge(arg); };
    if (expr->origin.wraps) return false;
    if (is_number(expr)) {
        sum.constant = checked_add(sum.constant, checked_multiply(factor, expr->integer));
        return true;
    }
    if (expr->op == Op::Variable) {
        const auto term = sum.terms.try_emplace(expr->name).first;
        term->second = checked_add(term->second, factor);
        if (term->second == 0) sum.terms.erase(term);
        return true;
    }
    if (expr->op == Op::Multiply && is_number(args[0]))
        return add_linear(args[1], checked_multiply(factor, args[0]->integer), sum);
    return (expr->op == Op::Add || expr->op == Op::Subtract) && add_linear(args[0], factor, sum) &&
           add_linear(args[1], expr->op == Op::Add ? factor : checked_subtract(0, factor), sum);
}

class Converter {
  public:
    explicit Converter(bool exact_division = false) : exact_division_(exact_division) {}

    /// The innermost expression that was not affine.
    const Expr& culprit() const { return culprit_; }

    Cases value(const Expr& expr) {
        Cases cases = expr->origin.wraps ? std::nullopt : convert_value(expr);
        if (cases && cases->size() > most_cases) cases.reset();
        if (!cases && !culprit_) culprit_ = expr;
        return cases;
    }

    std::optional<Set> condition(const Expr& expr) {
        auto set = expr->origin.wraps ? std::nullopt : convert_condition(expr);
        if (!set && !culprit_) culprit_ = expr;
        return set;
    }

  private:
    static Cases single(Affine value) { return std::vector<Case>{{.value = std::move(value)}}; }

    static void to_common_denominator(Case& a, Case& b) {
        if (a.denominator == b.denominator) return;
        a.value = a.value * b.denominator;
        b.value = b.value * a.denominator;
        a.denominator = b.denominator = checked_multiply(a.denominator, b.denominator);
    }

    static Affine floor_quotient(const Affine& value, std::int64_t divisor) {
        return divisor > 0 ? value.floor_divided(divisor) : (value * -1).floor_divided(checked_subtract(0, divisor));
    }

    /// Adds the cases of `a op b`. False if that is not affine.
    bool combine(Op op, Case a, Case b, std::vector<Case>& out) const {
        const Set when = a.when & b.when;
        if (op == Op::Multiply) {
            if (!b.value.is_constant()) std::swap(a, b);
            out.push_back({when, a.value * b.value.constant, checked_multiply(a.denominator, b.denominator)});
            return b.value.is_constant();
        }
        to_common_denominator(a, b);
        if (op == Op::Add || op == Op::Subtract) {
            out.push_back({when, op == Op::Add ? a.value + b.value : a.value - b.value, a.denominator});
            return true;
        }
        if (op == Op::Minimum || op == Op::Maximum) {
            const bool takes_smaller = op == Op::Minimum;
            out.push_back({when & Set{at_most(a.value, b.value)}, takes_smaller ? a.value : b.value, a.denominator});
            out.push_back({when & Set{less(b.value, a.value)}, takes_smaller ? b.value : a.value, a.denominator});
            return true;
        }
        const std::int64_t constant = b.value.constant;
        if (!b.value.is_constant()) return false;
        if (op == Op::ShiftLeft || op == Op::ShiftRight) {
            if (a.denominator != 1 || constant < 0 || constant > 30) return false;
            const std::int64_t factor = std::int64_t{1} << constant;
            out.push_back({when, op == Op::ShiftLeft ? a.value * factor : a.value.floor_divided(factor)});
        } else if (op == Op::BitAnd) {
            if (a.denominator != 1 || constant > (1 << 30) || !is_power_of_two(constant + 1)) return false;
            out.push_back({when, a.value - a.value.floor_divided(constant + 1) * (constant + 1)});
        } else if (constant != 0 && op == Op::FloorDivide) {
            out.push_back({when, floor_quotient(a.value, constant)});
        } else if (constant != 0 && op == Op::Modulo) {
            out.push_back({when, a.value - floor_quotient(a.value, constant) * constant, a.denominator});
        } else if (constant > 0 && op == Op::Divide && exact_division_) {
            out.push_back({when, a.value, constant});
        } else {
            return false;
        }
        return true;
    }

    Cases convert_binary(Op op, const Expr& left, const Expr& right) {
        if (Affine sum; op == Op::Subtract && add_linear(left, 1, sum) && add_linear(right, -1, sum))
            return single(std::move(sum));
        const Cases a = value(left);
        const Cases b = a ? value(right) : std::nullopt;
        if (!a || !b) return std::nullopt;
        std::vector<Case> cases;
        for (const auto& first : *a)
            for (const auto& second : *b)
                if (!combine(op, first, second, cases)) return std::nullopt;
        return cases;
    }

    Cases convert_value(const Expr& expr) {
        const auto& args = expr->args;
        switch (expr->op) {
            case Op::Integer: return is_huge(expr) ? std::nullopt : single(Affine::number(expr->integer));
            case Op::Variable: return single(Affine::name(expr->name));
            case Op::Negate: return convert_binary(Op::Subtract, integer(0), args[0]);
            case Op::Call:
                if (expr->name != "abs" || args.size() != 1) return std::nullopt;
                return convert_binary(Op::Maximum, args[0], make(Op::Negate, args));
            case Op::Select: {
                Cases chosen = value(args[1]);
                const Cases other = chosen ? value(args[2]) : std::nullopt;
                const auto holds = other ? condition(args[0]) : std::nullopt;
                if (!chosen || !other || !holds) return std::nullopt;
                for (auto& item : *chosen) item.when = item.when & *holds;
                for (const auto& item : *other) chosen->push_back({item.when - *holds, item.value, item.denominator});
                return chosen;
            }
            default:
                if (expr->op < Op::Add || expr->op > Op::BitAnd) return std::nullopt;
                return convert_binary(expr->op, args[0], args[1]);
        }
    }

    static Set compare_with_zero(Op op, const Affine& value) {
        const Affine zero;
        switch (op) {
            case Op::Less: return {less(value, zero)};
            case Op::LessEqual: return {at_most(value, zero)};
            case Op::Greater: return {less(zero, value)};
            case Op::GreaterEqual: return {at_most(zero, value)};
            case Op::Equal: return {equal(value, zero)};
            default: return Set{less(value, zero)} | Set{less(zero, value)};
        }
    }

    std::optional<Set> convert_comparison(Op op, const Expr& left, const Expr& right) {
        const Cases difference = convert_binary(Op::Subtract, left, right);
        if (!difference) return std::nullopt;
        Set result = Set::empty();
        for (const auto& item : *difference) result = result | (item.when & compare_with_zero(op, item.value));
        return difference->size() > 1 ? result.simplified() : result;
    }

    std::optional<Set> convert_condition(const Expr& expr) {
        const auto& args = expr->args;
        if (expr->op == Op::Boolean) return expr->integer != 0 ? Set() : Set::empty();
        if (is_comparison(expr->op)) return convert_comparison(expr->op, args[0], args[1]);
        if (expr->op != Op::Not && expr->op != Op::And && expr->op != Op::Or && expr->op != Op::Exists)
            return exact_division_ ? std::nullopt : convert_comparison(Op::NotEqual, expr, integer(0));
        const auto last = condition(args.back());
        if (!last) return std::nullopt;
        if (expr->op == Op::Not) return Set() - *last;
        if (expr->op == Op::Exists) return last->without(variables_in(args[0]));
        const auto first = condition(args[0]);
        if (!first) return std::nullopt;
        return expr->op == Op::And ? *first & *last : *first | *last;
    }

    bool exact_division_;
    Expr culprit_;
};

/// `a op b`, with every coefficient positive.
Expr to_comparison(const Constraint& constraint) {
    Affine left;
    Affine right;
    for (const auto& [name, coefficient] : constraint.value.terms)
        (coefficient < 0 ? left : right).terms[name] = coefficient < 0 ? -coefficient : coefficient;
    for (auto floor : constraint.value.floors) {
        Affine& side = floor.coefficient < 0 ? left : right;
        floor.coefficient = std::abs(floor.coefficient);
        side.floors.push_back(floor);
    }
    const std::int64_t slack = constraint.value.constant;
    if (left.is_constant())
        return make(constraint.is_equality ? Op::Equal : Op::GreaterEqual, {to_expr(right), integer(-slack)});
    if (constraint.is_equality) return make(Op::Equal, {to_expr(left), to_expr(right + slack)});
    if (right.is_constant()) return make(Op::Less, {to_expr(left), integer(checked_add(slack, 1))});
    if (slack < 0) return make(Op::Less, {to_expr(left + -(slack + 1)), to_expr(right)});
    return make(Op::LessEqual, {to_expr(left), to_expr(right + slack)});
}

/// isl says `x mod d = 0` as `x - d * floor(x / d) = 0`.
Expr to_divisibility(const Constraint& constraint) {
    const auto& floors = constraint.value.floors;
    if (!constraint.is_equality || floors.size() != 1) return nullptr;
    const auto& floor = floors[0];
    if (std::abs(floor.coefficient) != floor.denominator) return nullptr;
    Affine rest = constraint.value;
    rest.floors.clear();
    // rest = d * floor(x / d), so x - rest = x mod d.
    const Affine remainder = *floor.numerator - rest * (floor.coefficient < 0 ? 1 : -1);
    if (!remainder.is_constant()) return nullptr;
    return make(Op::Equal, {simplify(make(Op::Modulo, {to_expr(*floor.numerator), integer(floor.denominator)})),
                            integer(remainder.constant)});
}

Bounds bounds_in_piece(const Conjunction& piece, const std::string& name) {
    std::vector<Expr> lows;
    std::vector<Expr> highs;
    for (const auto& constraint : piece) {
        for (const std::int64_t sign : {1, -1}) {
            if (sign < 0 && !constraint.is_equality) continue;
            Affine rest = constraint.value * sign;
            const std::int64_t coefficient = rest.coefficient(name);
            rest.terms.erase(name);
            if (coefficient == 0 || rest.involves(name)) continue;
            if (coefficient > 0) lows.push_back(to_expr((rest * -1 + (coefficient - 1)).floor_divided(coefficient)));
            if (coefficient < 0) highs.push_back(to_expr(rest.floor_divided(-coefficient)));
        }
    }
    return {fold(Op::Maximum, lows), fold(Op::Minimum, highs)};
}

/// The loosest of the pieces' ends. Null if a piece has none.
Expr outermost(Op op, const std::vector<Expr>& ends) {
    std::vector<Expr> distinct;
    for (const auto& end : ends) {
        if (!end) return nullptr;
        if (!any_of(distinct, [&](const Expr& other) { return same(other, end); })) distinct.push_back(end);
    }
    return simplify(fold(op, distinct));
}

}  // namespace

std::optional<Affine> to_affine(const Expr& value) {
    if (Affine sum; add_linear(value, 1, sum)) return sum;
    const Cases cases = Converter().value(value);
    if (!cases || cases->size() != 1) return std::nullopt;
    return cases->front().value;
}

bool is_affine(const Expr& value) {
    if (Affine sum; add_linear(value, 1, sum)) return true;
    return Converter().value(value).has_value();
}

bool is_affine_condition(const Expr& condition) {
    return !has_node(condition, Op::Element) && to_set(condition).has_value();
}

std::optional<Set> to_set(const Expr& condition) {
    return Converter().condition(condition);
}

Set constraints_to_set(const Expr& condition) {
    Converter converter(true);
    const auto set = converter.condition(condition);
    if (set) return set->simplified();
    const Expr& culprit = converter.culprit();
    if (is_affine(culprit)) refuse(culprit->where, cat("expected a comparison, not '{}'", to_string(culprit)));
    Refusal(culprit->where, cat("'{}' is not affine", to_string(culprit)))
        .help(
            "constraints may add integers, and multiply or divide them by constants; make anything else a "
            "parameter, or compute it in an integer temporary")
        .raise();
}

Set may_be(const Expr& condition, bool outcome) {
    if (condition->op == Op::Not) return may_be(condition->args[0], !outcome);
    if (condition->op == Op::And || condition->op == Op::Or) {
        const Set first = may_be(condition->args[0], outcome);
        const Set second = may_be(condition->args[1], outcome);
        if ((condition->op == Op::And) == outcome) return first & second;
        return first.is_plainly_true() || second.is_plainly_true() ? Set() : first | second;
    }
    const auto set = to_set(condition);
    if (!set) return {};
    return outcome ? *set : Set() - *set;
}

Expr to_expr(const Affine& value) {
    Expr sum = integer(value.constant);
    for (const auto& [name, coefficient] : value.terms) sum = sum + integer(coefficient) * variable(name);
    for (const auto& floor : value.floors)
        sum = sum + integer(floor.coefficient) *
                        make(Op::FloorDivide, {to_expr(*floor.numerator), integer(floor.denominator)});
    return simplify(sum);
}

Expr to_expr(const Set& set) {
    std::vector<Expr> alternatives;
    for (const auto& piece : set.pieces()) {
        if (piece.empty()) return boolean(true);
        std::vector<Expr> conditions;
        for (const auto& constraint : piece) {
            const Expr divisibility = to_divisibility(constraint);
            conditions.push_back(divisibility ? divisibility : to_comparison(constraint));
        }
        alternatives.push_back(conjunction(conditions));
    }
    return alternatives.empty() ? boolean(false) : fold(Op::Or, alternatives);
}

std::string to_string(const Set& set) {
    return to_string(to_expr(set));
}

Bounds bounds_of(const Set& set, const std::string& name) {
    const Set relaxed = set.relaxed().simplified();
    const auto pieces = relaxed.pieces();
    if (pieces.empty()) return {integer(0), integer(-1)};
    if (pieces.size() == 1) return bounds_in_piece(pieces[0], name);
    // One piece's bound that holds in all of them reads better than the extreme of several.
    const auto hull = relaxed.hull().pieces();
    Bounds bounds = hull.empty() ? Bounds{} : bounds_in_piece(hull[0], name);
    std::vector<Expr> lows;
    std::vector<Expr> highs;
    for (const auto& piece : pieces) {
        const Bounds part = bounds_in_piece(piece, name);
        lows.push_back(part.low);
        highs.push_back(part.high);
    }
    if (!bounds.low) bounds.low = outermost(Op::Minimum, lows);
    if (!bounds.high) bounds.high = outermost(Op::Maximum, highs);
    return bounds;
}

}  // namespace polyc::ir
