#include "codegen/text/infix.h"

#include <bit>
#include <cmath>

#include "ir/types/complex.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

InfixPrinter::Text InfixPrinter::binary(const Expr& expr, std::string_view symbol, Precedence precedence) {
    // Few readers know how C ranks its bitwise operators, or && against ||, so those get brackets.
    const int left = precedence == Bitwise ? Unary : precedence == Comparison ? Additive : precedence;
    const int right = precedence == Bitwise ? Unary : precedence == LogicalOr ? Bitwise : precedence + 1;
    const bool chains = expr->args[0]->op == expr->op;
    return {cat("{} {} {}", operand(expr->args[0], precedence == LogicalOr && !chains ? right : left), symbol,
                operand(expr->args[1], right)),
            precedence};
}

InfixPrinter::Text InfixPrinter::call(const std::string& function, const std::vector<Expr>& args) {
    return {cat("{}({})", function, join(args, ", ", [&](const Expr& arg) { return print(arg).text; }))};
}

InfixPrinter::Text InfixPrinter::plain_operator(const Expr& expr) {
    const auto& args = expr->args;
    switch (expr->op) {
        case Op::Select:
            return {cat("{} ? {} : {}", operand(args[0], LogicalOr), operand(args[1], LogicalOr),
                        operand(args[2], Conditional)),
                    Conditional};
        case Op::Negate: return {"-" + atom(args[0]), Unary};
        case Op::Not: return {"!" + atom(args[0]), Unary};
        case Op::BitNot: return {"~" + atom(args[0]), Unary};
        case Op::Add:
        case Op::Subtract: return binary(expr, operator_symbol(expr->op), Additive);
        case Op::Multiply:
        case Op::Divide: return binary(expr, operator_symbol(expr->op), Multiplicative);
        case Op::BitAnd:
        case Op::BitOr:
        case Op::BitXor: return binary(expr, operator_symbol(expr->op), Bitwise);
        case Op::And: return binary(expr, "&&", LogicalAnd);
        case Op::Or: return binary(expr, "||", LogicalOr);
        default:
            if (!is_comparison(expr->op)) fail_internal(cat("'{}' has no spelling in generated code", to_string(expr)));
            return binary(expr, operator_symbol(expr->op), Comparison);
    }
}

std::optional<InfixPrinter::Text> InfixPrinter::plain_division(const Expr& expr) {
    const bool is_quotient = expr->op == Op::FloorDivide;
    const Expr& divisor = expr->args[1];
    if (divisor->op == Op::Integer && is_power_of_two(divisor->integer)) {
        const std::int64_t constant =
            is_quotient ? std::countr_zero(static_cast<std::uint64_t>(divisor->integer)) : divisor->integer - 1;
        return binary(with_args(expr, {expr->args[0], ir::integer(constant)}), is_quotient ? ">>" : "&", Bitwise);
    }
    const bool has_no_sign = expr->type && is_unsigned(*expr->type);
    const auto is_at_least = [&](const Expr& value, std::int64_t least) {
        return range_of(value, ranges).low >= least;
    };
    if (is_at_least(divisor, 1) && (has_no_sign || is_at_least(expr->args[0], 0)))
        return binary(expr, is_quotient ? "/" : "%", Multiplicative);
    return std::nullopt;
}

bool InfixPrinter::has_plain_count(const Expr& shift, Type type) const {
    return range_of(shift->args[1], ranges).within(0, static_cast<std::int64_t>(8 * size_of(type)) - 1);
}

InfixPrinter::Text InfixPrinter::integer_literal(const Expr& expr) {
    if (expr->type == Type::U64) return {cat("{}ull", static_cast<std::uint64_t>(expr->integer))};
    const std::string_view suffix = expr->type == Type::U32                                      ? "u"
                                    : expr->type == Type::I64 || !fits(expr->integer, Type::I32) ? "ll"
                                                                                                 : "";
    // C has no literal for the lowest value of a type.
    if (expr->integer == lowest_integer(Type::I32) || expr->integer == lowest_integer(Type::I64))
        return {cat("{}{} - 1", expr->integer + 1, suffix), Additive};
    return {cat("{}{}", expr->integer, suffix), expr->integer < 0 ? Unary : Tightest};
}

std::string InfixPrinter::finite_literal(double value, Type type) {
    const std::string digits = type == Type::F32 ? cat("{}", static_cast<float>(value)) : cat("{}", value);
    return cat("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "",
               type == Type::F32 ? "f" : "");
}

std::optional<int> InfixPrinter::small_exponent(const Expr& power) {
    const Expr& exponent = power->args[1];
    const bool is_small = exponent->op == Op::Float && exponent->real >= 1 && exponent->real <= 4 &&
                          exponent->real == std::floor(exponent->real);
    return is_small ? std::optional(static_cast<int>(exponent->real)) : std::nullopt;
}

bool InfixPrinter::is_rounded_product(const Expr& cast) {
    return has_float_type(cast) && cast->args[0]->type == cast->type && cast->args[0]->op == Op::Multiply;
}

bool InfixPrinter::is_complex_operation(const Expr& expr) {
    // The back ends' own calls have hidden names, and only move values.
    const bool computes = expr->op == Op::Call
                              ? ir::function_arity(expr->name).has_value()
                              : expr->op == Op::Cast || (expr->op >= Op::Negate && expr->op <= Op::NotEqual);
    return is_made_of_parts(expr) || (computes && has_complex_type(expr->args[0]));
}

bool InfixPrinter::has_float_type(const Expr& expr) {
    return expr->type && is_float(*expr->type);
}

std::string InfixPrinter::math_function(const std::string& name, const Expr& operand) {
    return operand->type == Type::F32 ? name + "f" : name;
}

}  // namespace polyc::codegen
