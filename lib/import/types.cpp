#include "import/types.h"

#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

Expr sample_of(Type type) {
    return with_type(ir::element("sample"), type);
}

/// An expression of the same type that needs no kernel to be typed.
Expr outline(const Program& program, const Expr& expr) {
    const auto& args = expr->args;
    if (expr->op == Op::Variable || expr->op == Op::Element) {
        const auto found = program.variables.find(expr->name);
        return sample_of(found == program.variables.end() ? Type::I32 : found->second.type);
    }
    if (expr->op == Op::Cast) return sample_of(known_type(expr->type));
    if (expr->op == Op::Reduce) return sample_of(ir::widened(type_of(program, args[1])));
    if (is_comparison(expr->op) || expr->op == Op::And || expr->op == Op::Or || expr->op == Op::Not)
        return sample_of(Type::Bool);
    std::vector<Expr> outlines = mapped(args, [&](const auto& arg) { return outline(program, arg); });
    const bool is_division = expr->op == Op::Call && expr->name.starts_with("c_");
    return is_division ? make(Op::FloorDivide, outlines) : with_args(expr, std::move(outlines));
}

bool is_literal(const Expr& expr) {
    return expr->op == Op::Integer || expr->op == Op::Float;
}

/// Whether .knl would redo it in the type of what it meets.
bool has_only_literals(const Expr& expr) {
    if (expr->op == Op::Variable || expr->op == Op::Element || expr->op == Op::Cast) return false;
    return std::all_of(expr->args.begin() + (expr->op == Op::Select ? 1 : 0), expr->args.end(), has_only_literals);
}

}  // namespace

Type type_of(const Program& program, const Expr& expr) {
    static const ir::Kernel no_kernel;
    // A conversion to bool shows its operand's type, unless that is bool.
    const Expr typed = ir::Typer(no_kernel, Type::I32).value_as(outline(program, expr), Type::Bool);
    return typed->op == Op::Cast ? typed->args[0]->type.value_or(plain_integer) : Type::Bool;
}

Expr converted_literal(const Expr& expr, Type type) {
    if (!is_literal(expr) || (expr->op == Op::Float && !is_float(type))) return nullptr;
    if (type == Type::Bool) return ir::integer(expr->integer != 0 ? 1 : 0);
    if (is_integer(type)) {
        const Expr number = ir::integer(wrap(expr->integer, type));
        return type == Type::U64 && number->integer < 0 ? with_type(number, type) : number;
    }
    const double real = expr->op == Op::Float     ? expr->real
                        : expr->type == Type::U64 ? static_cast<double>(static_cast<std::uint64_t>(expr->integer))
                                                  : static_cast<double>(expr->integer);
    return ir::make({.op = Op::Float,
                     .real = round_to(real, type),
                     .type = type == Type::F32 ? std::optional(type) : std::nullopt});
}

Expr for_conversion_to(const Program& program, const Expr& expr, Type type) {
    if (Expr literal = converted_literal(expr, type)) return literal;
    const bool would_be_redone = type == Type::F32 && has_only_literals(expr) && type_of(program, expr) == Type::F64;
    return would_be_redone ? cast(expr, Type::F64) : expr;
}

Expr as_type(const Program& program, const Expr& expr, Type type) {
    const Expr ready = for_conversion_to(program, expr, type);
    return type_of(program, ready) == type ? ready : cast(ready, type);
}

Expr computed_in(const Program& program, const Expr& operation, Type type, std::size_t first) {
    std::vector<Expr> args = operation->args;
    const auto suits = [&] {
        const Type result =
            type_of(program, is_comparison(operation->op) ? make(Op::Add, args) : with_args(operation, args));
        return ir::widened(result) == ir::widened(type);
    };
    for (std::size_t i = first; i < args.size(); ++i) {
        args[i] = for_conversion_to(program, args[i], type);
        // C compares a negative number with a u64 after wrapping it, and inverts all 32 bits of a truth value.
        const bool needs_cast =
            operation->op == Op::BitNot || (type == Type::U64 && is_comparison(operation->op) && !is_literal(args[i]));
        if (needs_cast) args[i] = as_type(program, args[i], type);
    }
    for (const bool casts_literals : {false, true})
        for (std::size_t i = first; i < args.size() && !suits(); ++i)
            if (is_literal(args[i]) == casts_literals) args[i] = as_type(program, args[i], type);
    // A literal that has the type may still adapt to another.
    if (!suits()) args[first] = cast(args[first], type);
    return with_args(operation, std::move(args));
}

bool is_exact_sum(const Program& program, const Expr& expr) {
    if (expr->op != Op::Add && expr->op != Op::Subtract && expr->op != Op::Multiply && expr->op != Op::Negate)
        return false;
    const Type type = type_of(program, expr);
    return is_integer(type) && type != Type::U32;
}

Expr rewrite_terms(const Program& program, const Expr& expr, const std::function<Expr(const Expr&)>& rewriter) {
    if (!has_node(expr, Op::Element)) return expr;
    // A signed sum that overflows before it is widened is undefined.
    const bool widens_sum = expr->op == Op::Cast && size_of(known_type(expr->type)) == 8 && is_integer(*expr->type) &&
                            is_exact_sum(program, expr->args[0]);
    if (!widens_sum && !is_exact_sum(program, expr)) return rewriter(expr);
    return with_args(expr, mapped(expr->args, [&](const Expr& arg) { return rewrite_terms(program, arg, rewriter); }));
}

Expr as_extreme(const Expr& condition, const Expr& a, const Expr& b) {
    const bool is_less = condition->op == Op::Less || condition->op == Op::LessEqual;
    if (!is_less && condition->op != Op::Greater && condition->op != Op::GreaterEqual) return nullptr;
    if (same(condition->args, {a, b})) return make(is_less ? Op::Minimum : Op::Maximum, condition->args);
    if (same(condition->args, {b, a})) return make(is_less ? Op::Maximum : Op::Minimum, condition->args);
    return nullptr;
}

}  // namespace polyc::import
