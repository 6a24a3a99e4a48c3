#include "ir/index_math.h"

#include <numeric>

#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

using Bound = std::optional<std::int64_t>;

Bound add(Bound a, Bound b) {
    std::int64_t sum = 0;
    return a && b && !__builtin_add_overflow(*a, *b, &sum) ? Bound(sum) : std::nullopt;
}

Bound multiply(Bound a, Bound b) {
    std::int64_t product = 0;
    return a && b && !__builtin_mul_overflow(*a, *b, &product) ? Bound(product) : std::nullopt;
}

bool is_natural(const Interval& range) {
    return range.low && *range.low >= 0;
}

Interval scaled(const Interval& range, std::int64_t factor) {
    if (factor < 0) return {multiply(range.high, factor), multiply(range.low, factor)};
    return {multiply(range.low, factor), multiply(range.high, factor)};
}

Interval sum_of(const Interval& a, const Interval& b) {
    return {add(a.low, b.low), add(a.high, b.high)};
}

/// A sum of products of atoms. An atom is a Variable, or anything else that does not distribute.
class Polynomial {
  public:
    struct Term {
        std::int64_t coefficient;
        std::vector<std::pair<std::string, Expr>> atoms;  ///< Sorted by their text.
    };

    explicit Polynomial(std::int64_t value = 0) : constant(value) {}
    explicit Polynomial(const Expr& atom) { add({1, {{to_string(atom), atom}}}); }

    void add(const Term& term) {
        if (term.atoms.empty()) {
            constant = checked_add(constant, term.coefficient);
            return;
        }
        const std::string key = join(term.atoms, ";", [](const auto& atom) { return atom.first; });
        const auto [entry, is_new] = terms.try_emplace(key, term);
        if (!is_new) entry->second.coefficient = checked_add(entry->second.coefficient, term.coefficient);
        if (entry->second.coefficient == 0) terms.erase(entry);
    }

    Polynomial plus(const Polynomial& other, std::int64_t factor = 1) const {
        Polynomial sum = *this;
        for (const auto& term : other.all_terms()) sum.add({checked_multiply(term.coefficient, factor), term.atoms});
        return sum;
    }

    Polynomial times(const Polynomial& other) const {
        constexpr std::size_t most_terms = 256;
        if (terms.size() * other.terms.size() > most_terms)
            return Polynomial(make(Op::Multiply, {expr(), other.expr()}));
        Polynomial product;
        for (const auto& a : all_terms()) {
            for (const auto& b : other.all_terms()) {
                Term term{checked_multiply(a.coefficient, b.coefficient), a.atoms};
                append(term.atoms, b.atoms);
                std::sort(term.atoms.begin(), term.atoms.end(),
                          [](const auto& x, const auto& y) { return x.first < y.first; });
                product.add(term);
            }
        }
        return product;
    }

    /// `divisor * quotient + remainder`, where the remainder has the terms that `divisor` does not divide.
    std::pair<Polynomial, Polynomial> divided(std::int64_t divisor) const {
        Polynomial quotient(floor_divide(constant, divisor));
        Polynomial remainder(floor_modulo(constant, divisor));
        for (const auto& [key, term] : terms) {
            if (term.coefficient % divisor == 0) {
                quotient.add({term.coefficient / divisor, term.atoms});
            } else {
                remainder.add(term);
            }
        }
        return {quotient, remainder};
    }

    /// Positive terms first, and among them the largest steps, as in an offset written by hand.
    Expr expr() const {
        std::vector<Term> ordered = all_terms();
        const auto rank = [](const Term& term) {
            return std::tuple(term.coefficient > 0, term.atoms.size(),
                              term.coefficient > 0 ? term.coefficient : ~term.coefficient);
        };
        std::stable_sort(ordered.begin(), ordered.end(),
                         [&](const Term& a, const Term& b) { return rank(a) > rank(b); });
        Expr sum = integer(0);
        for (const auto& term : ordered) {
            const bool subtracts = term.coefficient < 0 && (term.coefficient == -1 || !is_integer(sum, 0));
            Expr product = integer(subtracts ? checked_subtract(0, term.coefficient) : term.coefficient);
            for (const auto& atom : term.atoms) product = product * atom.second;
            sum = subtracts ? sum - product : sum + product;
        }
        return sum;
    }

    std::vector<Term> all_terms() const {
        std::vector<Term> all = mapped(terms, [](const auto& entry) { return entry.second; });
        if (constant != 0) all.push_back({constant, {}});
        return all;
    }

    std::map<std::string, Term> terms;
    std::int64_t constant = 0;
};

class Simplifier {
  public:
    explicit Simplifier(const Ranges& ranges) : ranges_(ranges) {}

    Polynomial run(const Expr& expr) const {
        const auto& args = expr->args;
        switch (expr->op) {
            case Op::Integer: return Polynomial(expr->integer);
            case Op::Negate: return Polynomial().plus(run(args[0]), -1);
            case Op::Add: return run(args[0]).plus(run(args[1]));
            case Op::Subtract: return run(args[0]).plus(run(args[1]), -1);
            case Op::Multiply: return run(args[0]).times(run(args[1]));
            case Op::FloorDivide:
            case Op::Modulo: return divide(expr->op, run(args[0]), run(args[1]));
            case Op::Minimum:
            case Op::Maximum: return extreme(expr->op, run(args[0]), run(args[1]));
            default: return Polynomial(expr);
        }
    }

  private:
    Interval range(const Polynomial& value) const { return range_of(value.expr(), ranges_); }

    Polynomial extreme(Op op, const Polynomial& a, const Polynomial& b) const {
        const Interval difference = range(a.plus(b, -1));
        if (is_natural(difference)) return op == Op::Maximum ? a : b;
        if (difference.high && *difference.high <= 0) return op == Op::Maximum ? b : a;
        return Polynomial(make(op, {a.expr(), b.expr()}));
    }

    Polynomial divide(Op op, const Polynomial& value, const Polynomial& by) const {
        const std::int64_t divisor = by.constant;
        if (!by.terms.empty() || divisor <= 0) return Polynomial(make(op, {value.expr(), by.expr()}));
        const auto [quotient, rest] = value.divided(divisor);
        if (const Interval span = range(rest);
            span.low && span.high && floor_divide(*span.low, divisor) == floor_divide(*span.high, divisor)) {
            const Polynomial periods(floor_divide(*span.low, divisor));
            return op == Op::Modulo ? rest.plus(periods, -divisor) : quotient.plus(periods);
        }
        // In (8 * a + b) // 64 with 0 <= b < 8, b cannot carry: it is a // 8.
        for (const auto& [key, term] : rest.terms) {
            const std::int64_t step = std::gcd(term.coefficient % divisor, divisor);
            const auto [steps, below] = rest.divided(step);
            if (step == 1 || !range(below).within(0, step - 1)) continue;
            const Polynomial inner = divide(op, steps, Polynomial(divisor / step));
            return op == Op::Modulo ? below.plus(inner, step) : quotient.plus(inner);
        }
        if (op == Op::Modulo) return Polynomial(make(op, {rest.expr(), integer(divisor)}));
        // The constant stays inside, as it was written.
        const Polynomial moved(quotient.constant);
        return quotient.plus(moved, -1).plus(
            Polynomial(make(op, {rest.plus(moved, divisor).expr(), integer(divisor)})));
    }

    const Ranges& ranges_;
};

Interval product_range(const Interval& a, const Interval& b) {
    if (a.low && a.low == a.high) return scaled(b, *a.low);
    if (b.low && b.low == b.high) return scaled(a, *b.low);
    if (is_natural(a) && is_natural(b)) return {multiply(a.low, b.low).value_or(0), multiply(a.high, b.high)};
    return {};
}

Interval quotient_range(const Interval& a, const Interval& b) {
    if (!b.low || *b.low <= 0) return {};
    if (b.low != b.high) return is_natural(a) ? Interval{0, a.high} : Interval{};
    const auto divide = [&](Bound end) { return end ? Bound(floor_divide(*end, *b.low)) : std::nullopt; };
    return {divide(a.low), divide(a.high)};
}

Interval extreme_range(Op op, const Interval& a, const Interval& b) {
    const Interval both = a.joined(b);
    if (op == Op::Maximum) return {std::max(a.low, b.low), both.high};
    return {both.low, a.high && b.high ? std::min(a.high, b.high) : std::max(a.high, b.high)};
}

std::optional<std::int64_t> power(std::int64_t base, std::int64_t exponent) {
    if (exponent < 0) return std::nullopt;
    std::int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1) result = checked_multiply(result, base);
        if (exponent > 1) base = checked_multiply(base, base);
    }
    return result;
}

}  // namespace

bool is_index(const Expr& expr) {
    if (expr->origin.wraps) return false;
    switch (expr->op) {
        case Op::Integer: return !is_huge(expr);
        case Op::Variable: return true;
        case Op::Negate:
        case Op::Add:
        case Op::Subtract:
        case Op::Multiply:
        case Op::FloorDivide:
        case Op::Modulo:
        case Op::Minimum:
        case Op::Maximum: return all_of(expr->args, is_index);
        default: return false;
    }
}

Expr simplify(const Expr& expr, const Ranges& ranges) {
    if (expr->args.empty()) return expr;
    return Simplifier(ranges).run(expr).expr();
}

Expr simplify_subscripts(const Expr& expr, const Ranges& ranges) {
    return rewrite(expr, [&](const Expr& node) {
        if (node->op != Op::Element || node->args.empty()) return node;
        std::vector<Expr> indices = node->args;
        // A rule's parameter may stand for data, whose arithmetic wraps.
        for (auto& index : indices)
            if (is_index(index) && to_string(index).find('#') == std::string::npos) index = simplify(index, ranges);
        return with_args(node, std::move(indices));
    });
}

Interval range_of(const Expr& expr, const Ranges& ranges) {
    const auto arg = [&](std::size_t i) { return range_of(expr->args[i], ranges); };
    switch (expr->op) {
        case Op::Integer:
            return expr->type == Type::U64 && expr->integer < 0 ? Interval{} : Interval{expr->integer, expr->integer};
        case Op::Variable: return ranges.contains(expr->name) ? ranges.at(expr->name) : Interval{};
        case Op::Cast:
            return expr->args[0]->op == Op::Variable && !(expr->type && is_unsigned(*expr->type)) ? arg(0) : Interval{};
        case Op::Resized:
        case Op::Checked: return arg(0);
        case Op::Negate: return scaled(arg(0), -1);
        case Op::Add: return sum_of(arg(0), arg(1));
        case Op::Subtract: return sum_of(arg(0), scaled(arg(1), -1));
        case Op::Multiply: return product_range(arg(0), arg(1));
        case Op::FloorDivide: return quotient_range(arg(0), arg(1));
        case Op::Minimum:
        case Op::Maximum: return extreme_range(expr->op, arg(0), arg(1));
        case Op::Select: return arg(1).joined(arg(2));
        case Op::Modulo: {
            const Interval divisor = arg(1);
            return divisor.low && *divisor.low > 0 ? Interval{0, add(divisor.high, -1)} : Interval{};
        }
        case Op::BitAnd: {
            const Interval mask = arg(1);
            return is_natural(mask) ? Interval{0, mask.high} : Interval{};
        }
        default: return {};
    }
}

std::int64_t known_divisor(const Expr& expr, std::int64_t limit, const std::map<std::string, std::int64_t>& divisors) {
    // Modulo the limit, a remainder by a multiple of it equals its dividend, and may then cancel.
    const std::function<Expr(const Expr&)> congruent = [&](const Expr& node) {
        if (node->op == Op::Modulo && node->args[1]->op == Op::Integer && node->args[1]->integer % limit == 0)
            return congruent(node->args[0]);
        if (node->op != Op::Add && node->op != Op::Subtract && node->op != Op::Multiply && node->op != Op::Negate)
            return node;
        return with_args(node, mapped(node->args, [&](const Expr& arg) { return congruent(arg); }));
    };
    const Ranges none;
    std::int64_t result = limit;
    for (const auto& term : Simplifier(none).run(congruent(expr)).all_terms()) {
        std::int64_t divisor = std::gcd(term.coefficient % limit, limit);
        for (const auto& atom : term.atoms)
            if (divisors.contains(atom.first)) divisor = std::gcd(divisor * divisors.at(atom.first), limit);
        result = std::gcd(result, divisor);
    }
    return result;
}

std::optional<std::int64_t> apply_operator(Op op, std::int64_t a, std::int64_t b) {
    switch (op) {
        case Op::Negate: return checked_subtract(0, a);
        case Op::Not: return a == 0;
        case Op::BitNot: return ~a;
        case Op::Add: return checked_add(a, b);
        case Op::Subtract: return checked_subtract(a, b);
        case Op::Multiply: return checked_multiply(a, b);
        case Op::FloorDivide: return floor_divide(a, b);
        case Op::Modulo: return floor_modulo(a, b);
        case Op::Power: return power(a, b);
        case Op::Minimum: return std::min(a, b);
        case Op::Maximum: return std::max(a, b);
        case Op::ShiftLeft: return b < 0 || b > 62 ? std::nullopt : Bound(checked_multiply(a, std::int64_t{1} << b));
        case Op::ShiftRight: return b < 0 ? std::nullopt : Bound(a >> std::min<std::int64_t>(b, 63));
        case Op::BitAnd: return a & b;
        case Op::BitOr: return a | b;
        case Op::BitXor: return a ^ b;
        case Op::Less: return a < b;
        case Op::LessEqual: return a <= b;
        case Op::Greater: return a > b;
        case Op::GreaterEqual: return a >= b;
        case Op::Equal: return a == b;
        case Op::NotEqual: return a != b;
        case Op::And: return a != 0 && b != 0;
        case Op::Or: return a != 0 || b != 0;
        default: return std::nullopt;
    }
}

std::optional<std::int64_t> evaluate(const Expr& expr, const Values& values) {
    if (expr->op == Op::Integer || expr->op == Op::Boolean) return expr->integer;
    if (expr->op == Op::Variable) {
        const auto found = values.find(expr->name);
        return found == values.end() ? std::nullopt : Bound(found->second);
    }
    const Bound first = expr->args.empty() ? std::nullopt : evaluate(expr->args[0], values);
    if (!first) return std::nullopt;
    if (expr->op == Op::Select) return evaluate(expr->args[*first != 0 ? 1 : 2], values);
    if (expr->op == Op::Call && expr->name == "abs") return *first < 0 ? checked_subtract(0, *first) : *first;
    const Bound second = expr->args.size() > 1 ? evaluate(expr->args[1], values) : 0;
    if (!second) return std::nullopt;
    return located_at(expr->where, [&] { return apply_operator(expr->op, *first, *second); });
}

}  // namespace polyc::ir
