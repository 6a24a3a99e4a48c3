#include "import/passes/polynomials.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "support/integers.h"

namespace polyc::import {
namespace {

/// The sum of those terms of a simplified index that `coefficient * name` divides, each divided by it.
Expr divide_terms(const Expr& sum, std::int64_t coefficient, const std::string& name) {
    const auto part = [&](std::size_t i) { return divide_terms(sum->args[i], coefficient, name); };
    if (sum->op == Op::Add) return part(0) + part(1);
    if (sum->op == Op::Subtract) return part(0) - part(1);
    if (sum->op == Op::Negate) return ir::integer(0) - part(0);
    std::int64_t number = 1;
    Expr rest = ir::integer(1);
    bool has_name = false;
    for (const auto& factor : factors_of(sum)) {
        if (factor->op == Op::Integer) {
            number = checked_multiply(number, factor->integer);
        } else if (!has_name && factor->op == Op::Variable && factor->name == name) {
            has_name = true;
        } else {
            rest = rest * factor;
        }
    }
    return has_name && number % coefficient == 0 ? ir::integer(number / coefficient) * rest : ir::integer(0);
}

void add_terms(const Expr& sum, std::int64_t sign, std::vector<Term>& terms) {
    if (sum->op == Op::Negate) return add_terms(sum->args[0], -sign, terms);
    if (sum->op == Op::Add || sum->op == Op::Subtract) {
        add_terms(sum->args[0], sign, terms);
        return add_terms(sum->args[1], sum->op == Op::Add ? sign : -sign, terms);
    }
    Term term{sign};
    for (const auto& factor : factors_of(sum))
        factor->op == Op::Integer ? void(term.coefficient = checked_multiply(term.coefficient, factor->integer))
                                  : term.factors.push_back(factor);
    if (term.coefficient != 0) terms.push_back(std::move(term));
}

}  // namespace

std::vector<Term> terms_of(const Expr& index) {
    std::vector<Term> terms;
    add_terms(ir::simplify(index), 1, terms);
    return terms;
}

Expr product_of(const Term& term) {
    Expr product = ir::integer(term.coefficient);
    for (const auto& factor : term.factors) product = product * factor;
    return product;
}

Expr exact_quotient(const Expr& index, const Expr& divisor) {
    const std::vector<Term> parts = terms_of(divisor);
    if (parts.size() != 1) {
        const std::vector<Division> ways = divisions(index, divisor);
        return !ways.empty() && is_integer(ir::simplify(ways[0].remainder), 0) ? ways[0].quotient : nullptr;
    }
    Expr quotient = ir::integer(0);
    for (Term term : terms_of(index)) {
        if (term.coefficient % parts[0].coefficient != 0) return nullptr;
        term.coefficient /= parts[0].coefficient;
        for (const auto& factor : parts[0].factors) {
            const auto found = std::find_if(term.factors.begin(), term.factors.end(),
                                            [&](const Expr& own) { return same(own, factor); });
            if (found == term.factors.end()) return nullptr;
            term.factors.erase(found);
        }
        quotient = quotient + product_of(term);
    }
    return ir::simplify(quotient);
}

std::vector<Expr> factors_of(const Expr& index) {
    if (index->op != Op::Multiply) return {index};
    std::vector<Expr> factors = factors_of(index->args[0]);
    append(factors, factors_of(index->args[1]));
    return factors;
}

Expr slope_of(const Expr& index, const std::string& name) {
    return ir::simplify(substitute(index, {{name, ir::variable(name) + ir::integer(1)}}) - index);
}

std::vector<Division> divisions(const Expr& index, const Expr& divisor) {
    // A quotient in the divisor, as in `i * (n // 2) + j`, is divided by like a name.
    ir::Substitution quotients;
    visit(ir::simplify(divisor), [&](const Expr& node) {
        if (node->op == Op::FloorDivide) quotients[to_string(node)] = node;
    });
    const auto with_names = [&](const Expr& expr) {
        return rewrite(ir::simplify(expr), [&](const Expr& node) {
            const bool is_named = node->op == Op::FloorDivide && quotients.contains(to_string(node));
            return is_named ? ir::variable(to_string(node)) : node;
        });
    };
    const Expr step = with_names(divisor);
    const auto affine = ir::to_affine(step);
    if (!affine || affine->terms.empty()) return {};
    const auto& [name, coefficient] = *affine->terms.begin();
    Expr quotient = ir::integer(0);
    Expr remainder = ir::simplify(with_names(index));
    // Each round lowers the degree in `name`.
    while (true) {
        const Expr more = divide_terms(remainder, coefficient, name);
        if (is_integer(more, 0)) break;
        quotient = quotient + more;
        remainder = ir::simplify(remainder - more * step);
    }
    quotient = substitute(quotient, quotients);
    remainder = substitute(remainder, quotients);
    if (!ir::is_affine(remainder)) return {};
    std::vector<Division> ways;
    for (const int carry : {0, 1, -1, 2, -2})
        ways.push_back(
            {ir::simplify(quotient - ir::integer(carry)), ir::simplify(remainder + ir::integer(carry) * divisor)});
    return ways;
}

}  // namespace polyc::import
