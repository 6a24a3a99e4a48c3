#include "import/passes/accumulations.h"

#include <cmath>

#include "import/types.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

/// A sum without its term `target`. Null if it has no such term.
Expr without_term(const Program& program, const Expr& sum, const Expr& target) {
    if (sum->op != Op::Add && sum->op != Op::Subtract) return nullptr;
    for (std::size_t side = 0; side < (sum->op == Op::Add ? 2 : 1); ++side) {
        std::vector<Expr> args = sum->args;
        if (same(args[side], target)) {
            const Expr other = as_type(program, args[1 - side], type_of(program, sum));
            return sum->op == Op::Add ? other : make(Op::Negate, {other});
        }
        args[side] = without_term(program, args[side], target);
        if (args[side]) return with_args(sum, std::move(args));
    }
    return nullptr;
}

std::optional<Accumulation> as_comparison(const Program& program, const Expr& target, const Expr& condition,
                                          const Expr& value) {
    const Expr extreme = as_extreme(condition, value, target);
    const Type type = program.variables.at(target->name).type;
    if (!extreme || type_of(program, value) != type) return std::nullopt;
    return Accumulation{target, value, extreme->op == Op::Minimum ? "min" : "max", false, is_float(type)};
}

std::optional<Accumulation> as_accumulation(const Program& program, const Expr& target, const Expr& value) {
    const Type type = program.variables.at(target->name).type;
    const Type computed = type_of(program, value);
    const auto& args = value->args;
    if (type == Type::Bool || is_float(type) != is_float(computed)) return std::nullopt;
    if (const Expr term = without_term(program, value, target)) {
        const bool subtracts = term->op == Op::Negate;
        return Accumulation{target, subtracts ? term->args[0] : term, "sum", subtracts};
    }
    if (value->op == Op::Select && same(args[2], target)) return as_comparison(program, target, args[0], args[1]);
    if (args.size() != 2 || (!same(args[0], target) && !same(args[1], target))) return std::nullopt;
    const Expr& other = args[same(args[0], target) ? 1 : 0];
    if (value->op == Op::Multiply) return Accumulation{target, as_type(program, other, computed), "product"};
    const bool is_min = value->op == Op::Minimum || (value->op == Op::Call && value->name == "fmin");
    const bool is_max = value->op == Op::Maximum || (value->op == Op::Call && value->name == "fmax");
    // Rounding keeps the order of floats, but wrapping does not keep that of integers.
    if ((!is_min && !is_max) || (!is_float(type) && computed != type && type_of(program, other) != type))
        return std::nullopt;
    return Accumulation{target, as_type(program, other, computed), is_min ? "min" : "max"};
}

}  // namespace

std::optional<Accumulation> as_accumulation(const Program& program, const Statement& statement) {
    if (statement.kind == Statement::Kind::Assign) return as_accumulation(program, statement.target, statement.value);
    if (statement.kind != Statement::Kind::If || statement.body.size() != 1 || !statement.otherwise.empty() ||
        statement.body.front().kind != Statement::Kind::Assign)
        return std::nullopt;
    return as_comparison(program, statement.body.front().target, statement.value, statement.body.front().value);
}

Expr neutral_term(const Program& program, const Accumulation& accumulation) {
    const Type type = ir::widened(type_of(program, accumulation.term));
    const Expr identity = ir::identity(ir::parse_reduction(accumulation.reduction).value(), 0, type);
    return converted_literal(identity, type);
}

Expr combined(const Program& program, const Accumulation& accumulation, const Expr& start, const Expr& total) {
    const bool is_neutral = same(start, neutral_term(program, accumulation));
    // Of floats, `-total` would be -0 where C has +0.
    if (accumulation.subtracts)
        return is_neutral && start->op != Op::Float ? make(Op::Negate, {total}) : make(Op::Subtract, {start, total});
    if (is_neutral) return total;
    if (accumulation.reduction == "sum") return make(Op::Add, {start, total});
    if (accumulation.reduction == "product") return make(Op::Multiply, {start, total});
    const bool is_min = accumulation.reduction == "min";
    if (!accumulation.compares || (start->op == Op::Float && !std::isnan(start->real)))
        return make(is_min ? Op::Minimum : Op::Maximum, {start, total});
    return make(Op::Select, {make(is_min ? Op::Less : Op::Greater, {total, start}), total, start});
}

}  // namespace polyc::import
