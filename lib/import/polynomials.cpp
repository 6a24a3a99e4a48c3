#include "import/polynomials.h"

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

}  // namespace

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
    const auto affine = ir::to_affine(divisor);
    if (!affine || affine->terms.empty() || !affine->floors.empty()) return {};
    const auto& [name, coefficient] = *affine->terms.begin();
    Expr quotient = ir::integer(0);
    Expr remainder = ir::simplify(index);
    // Each round lowers the degree in `name`.
    while (true) {
        const Expr more = divide_terms(remainder, coefficient, name);
        if (is_integer(more, 0)) break;
        quotient = quotient + more;
        remainder = ir::simplify(remainder - more * divisor);
    }
    if (!ir::is_affine(remainder)) return {};
    std::vector<Division> ways;
    for (const int carry : {0, 1, -1, 2, -2})
        ways.push_back(
            {ir::simplify(quotient - ir::integer(carry)), ir::simplify(remainder + ir::integer(carry) * divisor)});
    return ways;
}

Expr is_within(const Expr& index, const Expr& extent) {
    return make(Op::And, {make(Op::LessEqual, {ir::integer(0), index}), make(Op::Less, {index, extent})});
}

}  // namespace polyc::import
