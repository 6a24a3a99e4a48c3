#include "gradient/terms.h"

#include <cmath>

namespace polyc::autodiff {
namespace {

constexpr std::int64_t highest_split_power = 8;

Expr coefficient_literal(double value) {
    const bool is_small_integer = value == std::floor(value) && value < 1e6;
    return is_small_integer ? ir::integer(static_cast<std::int64_t>(value))
                            : ir::make({.op = Op::Float, .real = value});
}

/// Without its sign and its guards. What varies least comes first, so that it need not be computed in an inner loop,
/// but a float leads, so that no part is computed in integers.
Expr magnitude_of(const System& system, const Term& term) {
    std::vector<Factor> factors = term.factors;
    const auto rank = [&](const Factor& factor) {
        NameSet inames = variables_in(factor.base);
        std::erase_if(inames, [&](const std::string& name) { return system.kernel.is_parameter(name); });
        return std::pair(inames.size(), factor.power < 0);
    };
    std::stable_sort(factors.begin(), factors.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    const auto first_inner = std::find_if(factors.begin(), factors.end(), [&](const Factor& factor) {
        return factor.power > 0 && system.is_real(factor.base);
    });
    if (first_inner != factors.end()) std::rotate(factors.begin(), first_inner, first_inner + 1);
    Expr product = coefficient_literal(std::abs(term.coefficient));
    for (const auto& [base, power] : factors) {
        if (power > 1 && system.is_real(base)) {
            product = product * make(Op::Power, {base, ir::integer(power)});
            continue;
        }
        for (std::int64_t i = 0; i < std::abs(power); ++i)
            product = power > 0 ? product * base : make(Op::Divide, {product, base});
    }
    return product;
}

Expr negated(const Expr& product) {
    if (product->op != Op::Multiply && product->op != Op::Divide) return make(Op::Negate, {product});
    return with_args(product, {negated(product->args[0]), product->args[1]});
}

bool have_same_factors(const Term& a, const Term& b) {
    return a.factors.size() == b.factors.size() &&
           all_of(a.factors, [&](const Factor& factor) { return b.power_of(factor.base) == factor.power; });
}

/// Their guards are left to the caller.
Expr plain_sum(const System& system, const Terms& all) {
    Terms terms;
    for (const auto& term : all) {
        const auto like =
            std::find_if(terms.begin(), terms.end(), [&](const Term& other) { return have_same_factors(term, other); });
        if (like == terms.end()) {
            terms.push_back(term);
        } else {
            like->coefficient += term.coefficient;
        }
    }
    std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
    if (terms.size() > 1) {
        Term common = take_common_factors(system, terms, [](const Expr&) { return true; });
        if (!common.factors.empty()) {
            common.multiply(plain_sum(system, terms), 1);
            return magnitude_of(system, common);
        }
    }
    std::stable_partition(terms.begin(), terms.end(), [](const Term& term) { return term.coefficient > 0; });
    Expr sum;
    for (const auto& term : terms) {
        const Expr part = magnitude_of(system, term);
        if (sum) {
            sum = make(term.coefficient < 0 ? Op::Subtract : Op::Add, {sum, part});
        } else {
            sum = term.coefficient < 0 ? negated(part) : part;
        }
    }
    return sum ? sum : ir::integer(0);
}

}  // namespace

std::int64_t Term::power_of(const Expr& base) const {
    for (const auto& factor : factors)
        if (same(factor.base, base)) return factor.power;
    return 0;
}

void Term::multiply(const Expr& base, std::int64_t power) {
    const auto found =
        std::find_if(factors.begin(), factors.end(), [&](const Factor& factor) { return same(factor.base, base); });
    if (found == factors.end()) {
        factors.push_back({base, power});
    } else {
        found->power += power;
    }
    std::erase_if(factors, [](const Factor& factor) { return factor.power == 0; });
}

Term Term::rewritten(const std::function<Expr(const Expr&)>& rewriter) const {
    Term term{.coefficient = coefficient, .guards = mapped(guards, rewriter)};
    for (const auto& [base, power] : factors) term.multiply(rewriter(base), power);
    return term;
}

Term times(const System& system, Term term, const Expr& value, std::int64_t power) {
    const auto& args = value->args;
    if ((value->op == Op::Integer && !is_huge(value)) || value->op == Op::Float) {
        const double number = value->op == Op::Float ? value->real : static_cast<double>(value->integer);
        term.coefficient *= std::pow(number, static_cast<double>(power));
        return term;
    }
    if (system.is_real(value)) {
        if (value->op == Op::Negate) return times(system, times(system, term, ir::integer(-1), power), args[0], power);
        if (value->op == Op::Multiply || value->op == Op::Divide)
            return times(system, times(system, term, args[0], power), args[1],
                         value->op == Op::Divide ? -power : power);
        if (value->op == Op::Power && args[1]->op == Op::Integer && args[1]->integer >= 0 &&
            args[1]->integer <= highest_split_power && std::abs(power) <= highest_split_power)
            return times(system, term, args[0], power * args[1]->integer);
    }
    term.multiply(value, power);
    return term;
}

Term take_common_factors(const System& system, Terms& terms, const std::function<bool(const Expr&)>& accepts) {
    Term common;
    Terms rests = terms;
    for (auto [base, power] : terms.at(0).factors) {
        for (const auto& term : terms) {
            const std::int64_t own = term.power_of(base);
            power = power > 0 ? std::clamp<std::int64_t>(own, 0, power) : std::clamp<std::int64_t>(own, power, 0);
        }
        if (power == 0 || !accepts(base)) continue;
        common.multiply(base, power);
        for (auto& rest : rests) rest.multiply(base, -power);
    }
    // Integers that are left on their own would be computed as integers, or in f64.
    for (const auto& rest : rests)
        if (!rest.factors.empty() && !any_of(rest.factors, [&](const Factor& one) { return system.is_real(one.base); }))
            return {};
    terms = std::move(rests);
    return common;
}

Expr sum_of(const System& system, const Terms& terms) {
    std::vector<Terms> groups;
    for (const auto& term : terms) {
        const auto like = std::find_if(groups.begin(), groups.end(),
                                       [&](const Terms& group) { return same(group[0].guards, term.guards); });
        (like == groups.end() ? groups.emplace_back() : *like).push_back(term);
    }
    const Expr sum =
        fold(Op::Add,
             mapped(groups, [&](const Terms& group) { return guarded(group[0].guards, plain_sum(system, group)); }));
    return sum ? sum : ir::integer(0);
}

}  // namespace polyc::autodiff
