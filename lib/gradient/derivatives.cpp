// The derivative of each operator and function of the language.

#include <cmath>

#include "gradient/terms.h"
#include "parse/syntax.h"

namespace polyc::autodiff {
namespace {

/// In terms of the operands `a` and `b` and the result `r`, with one for each operand. Where the slope jumps, it
/// is PyTorch's.
constexpr std::string_view derivative_rules = R"(
    sin := cos(a)
    cos := -sin(a)
    tan := 1 + r**2
    asin := rsqrt(1 - a**2)
    acos := -rsqrt(1 - a**2)
    atan := 1 / (1 + a**2)
    sinh := cosh(a)
    cosh := sinh(a)
    tanh := 1 - r**2
    asinh := rsqrt(a**2 + 1)
    acosh := rsqrt(a**2 - 1)
    atanh := 1 / (1 - a**2)
    exp := r
    fast_exp := r
    exp2 := 0.6931471805599453 * r
    expm1 := exp(a)
    log := 1 / a
    log2 := 1.4426950408889634 / a
    log10 := 0.4342944819032518 / a
    log1p := 1 / (1 + a)
    sqrt := 0.5 / r
    rsqrt := -0.5 * r**3
    cbrt := 1 / (3 * r**2)
    erf := 1.1283791670955126 * exp(-a**2)
    erfc := -1.1283791670955126 * exp(-a**2)
    abs := copysign(1, a) if a != 0 else 0
    fabs := copysign(1, a) if a != 0 else 0
    floor := 0
    ceil := 0
    trunc := 0
    rint := 0
    round := 0
    angle := 0
    imag := 0
    real := 1
    conj := 1
    tf32 := 1
    atan2 := [b / (a**2 + b**2), -a / (a**2 + b**2)]
    hypot := [a / r, b / r]
    copysign := [copysign(1, a) * copysign(1, b) if a != 0 else 0, 0]
    ldexp := [ldexp(1 + 0 * a, b), 0]
    fma := [b, a, 1]
    fmod := [1, -trunc(a / b)]
    fmin := [(1 if a != b else 0.5) if a <= b or b != b else 0, (1 if a != b else 0.5) if b <= a or a != a else 0]
    fmax := [(1 if a != b else 0.5) if a >= b or b != b else 0, (1 if a != b else 0.5) if b >= a or a != a else 0]
    add := [1, 1]
    subtract := [1, -1]
    negate := -1
    multiply := [b, a]
    divide := [1 / b, -r / b]
    floor_divide := [0, 0]
    modulo := [1, -(a // b)]
    power := [b * a**(b - 1) if b != 0 else 0, r * log(a) if a != 0 else 0]
)";

const ir::Substitution& derivatives() {
    static const ir::Substitution table = [] {
        ir::Substitution rules;
        parse::KernelSyntax kernel;
        parse::parse_kernel_lines(kernel, std::string(derivative_rules));
        for (const auto& rule : kernel.rules) rules[rule.name.text] = rule.body;
        return rules;
    }();
    return table;
}

/// No literal is tested for being NaN.
Expr without_literal_test(const Expr& node) {
    if (node->op != Op::Or) return node;
    const Expr& test = node->args[1];
    const bool is_idle = test->op == Op::NotEqual && same(test->args[0], test->args[1]) &&
                         !has_node(test, Op::Element) && !std::isnan(test->args[0]->real);
    return is_idle ? node->args[0] : node;
}

std::string rule_name(const Expr& operation) {
    static const std::map<Op, std::string> names = {{Op::Add, "add"},
                                                    {Op::Subtract, "subtract"},
                                                    {Op::Negate, "negate"},
                                                    {Op::Multiply, "multiply"},
                                                    {Op::Divide, "divide"},
                                                    {Op::Modulo, "modulo"},
                                                    {Op::FloorDivide, "floor_divide"},
                                                    {Op::Power, "power"},
                                                    {Op::Minimum, "fmin"},
                                                    {Op::Maximum, "fmax"},
                                                    {Op::Cast, "real"}};
    return names.contains(operation->op) ? names.at(operation->op) : operation->name;
}

}  // namespace

std::optional<Term> chain(const System& system, const Term& seed, const Expr& operation, std::size_t position,
                          const Expr& result) {
    const auto& args = operation->args;
    if (operation->op == Op::Power && position == 0 && args[1]->op == Op::Integer) {
        if (args[1]->integer == 0) return std::nullopt;
        return times(system, times(system, seed, args[1]), make(Op::Power, {args[0], args[1] - ir::integer(1)}));
    }
    // As a formula, `1 / b` would be an f64 for an integer `b`.
    if (operation->op == Op::Divide && position == 0) return times(system, seed, args[1], -1);
    const std::string name = rule_name(operation);
    if (!derivatives().contains(name)) {
        const std::size_t prefix = name.starts_with(ir::user_function) ? ir::user_function.size() : 0;
        refuse(operation->where, cat("polyc knows no derivative of '{}'", name.substr(prefix)));
    }
    Expr slope = derivatives().at(name);
    if (slope->op == Op::List) slope = slope->args[position];
    if (is_integer(slope, 0)) return std::nullopt;
    const ir::Substitution operands = {{"a", args[0]}, {"b", args[1 % args.size()]}, {"r", result}};
    slope = substitute(slope, operands);
    Term term = seed;
    if (slope->op == Op::Select && !any_of(args, [&](const Expr& arg) { return same(arg, slope); })) {
        term.guards.push_back(rewrite(slope->args[0], without_literal_test));
        slope = slope->args[1];
    }
    if (slope->op == Op::Negate) return times(system, times(system, term, ir::integer(-1)), slope->args[0]);
    return times(system, term, slope);
}

}  // namespace polyc::autodiff
