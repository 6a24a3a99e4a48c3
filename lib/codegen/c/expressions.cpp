#include "codegen/c/expressions.h"

#include <cmath>

#include "codegen/c/passes/simd.h"
#include "codegen/lowering/exact_indices.h"
#include "ir/types/complex.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

std::string c_function_for(const Expr& expr, std::string_view operation) {
    return cat("{}_{}", index_bits(expr, 64) == 128 ? "polyc_i128" : type_name(type_in_c(expr)), operation);
}

std::string c_index_type(const Expr& index) {
    const std::int64_t bits = index_bits(index, 64);
    return bits == 128 ? "__int128_t" : cat("int{}_t", bits);
}

std::string c_type(Type type) {
    return std::string(facts_of(type).c);
}

CExpressions::CExpressions(const Program& program, Spellings& names)
    : InfixPrinter(program.parameter_ranges),
      program_(program),
      names_(names),
      has_vectors_(any_of(program.kernel.inames,
                          [](const auto& entry) { return entry.second.tag.kind == ir::Tag::Kind::Vector; })) {}

std::string CExpressions::name(const std::string& variable) {
    mentioned.insert(variable);
    if (const auto axis = axes.find(variable); axis != axes.end()) return axis->second;
    std::string text = names_(variable);
    if (const auto copy = copies.find(variable); copy != copies.end())
        for (const auto& axis : copy->second) text += cat("[{}]", axes.at(axis));
    return text;
}

CExpressions::Text CExpressions::converted(const Text& value, Type type) {
    return {cat("({}){}", c_type(type), value.within(Unary)), Unary};
}

CExpressions::Text CExpressions::literal(const Expr& expr) {
    if (expr->op == Op::Boolean) return {expr->integer != 0 ? "true" : "false"};
    if (expr->op == Op::Integer) return integer_literal(expr);
    const Type type = expr->type.value_or(plain_float);
    if (is_narrow_float(type)) return converted({cat("0x{:04x}", to_narrow_bits(expr->real, type))}, type);
    const Precedence precedence = std::signbit(expr->real) ? Unary : Tightest;
    if (std::isfinite(expr->real)) return {finite_literal(expr->real, type), precedence};
    const Text special = {std::isnan(expr->real) ? "NAN" : expr->real < 0 ? "-INFINITY" : "INFINITY", precedence};
    return type == Type::F32 ? special : converted(special, type);
}

CExpressions::Text CExpressions::helper(std::string_view function, const std::vector<Expr>& args) {
    return call(cat("{}_{}", type_name(type_in_c(args[0])), function), args);
}

CExpressions::Text CExpressions::variable(const std::string& variable, Type wanted) {
    const auto found = kernel().variables.find(variable);
    const Type held = found == kernel().variables.end() ? Type::I64 : program_.passed_type(found->second);
    return held == wanted ? Text{name(variable)} : converted({name(variable)}, wanted);
}

CExpressions::Text CExpressions::cell(const Expr& expr) {
    std::string text = name(expr->name);
    if (is_flat(kernel(), expr->name))
        return {cat("{}[{}]", text, print(kernel().variable(expr->name).offset(expr->args)).text)};
    for (const auto& index : expr->args) text += cat("[{}]", print(index).text);
    return {text};
}

CExpressions::Text CExpressions::conversion(const Expr& expr) {
    const Type type = type_in_c(expr);
    const Expr& value = expr->args[0];
    if (value->op == Op::Variable) return variable(value->name, type);
    if (is_rounded_product(expr)) return helper("rounded", {value});
    if (value->type == type) return print(value);
    const Type from = type_in_c(value);
    if (is_narrow_float(type) && value->op == Op::Float) return literal(with_type(value, type));
    if (is_narrow_float(type) || is_narrow_float(from))
        return call(cat("{}_from_{}", type_name(type), type_name(from)), {value});
    // C leaves a float that does not fit a narrow type undefined, where the language wraps it.
    if (is_float(from) && is_integer(type) && size_of(type) < 4)
        return converted(converted(print(value), Type::I32), type);
    return converted(print(value), type);
}

CExpressions::Text CExpressions::function(const Expr& expr) {
    const std::string& function = expr->name;
    if (function.starts_with(ir::user_function)) {
        const std::string& name = *user_functions.insert(function.substr(ir::user_function.size())).first;
        return converted(call(c_user_function(name), expr->args), type_in_c(expr));
    }
    const Expr& first = expr->args[0];
    if (function == ir::found_index.name)
        return {cat("{0} == {1} ? -1 : {0}", atom(first),
                    literal(identity(ir::Reduction::ArgMin, 1, type_in_c(first))).text),
                Conditional};
    if (function == ir::bit_cast.name)
        return {
            cat("POLYC_BIT_CAST({}, {}, {})", c_type(type_in_c(expr)), c_type(type_in_c(first)), print(first).text)};
    if (function == "isnan" || function == "isinf") return {call(function, expr->args).text + " != 0", Comparison};
    if (function == "abs" && has_float_type(first)) return call(math_function("fabs", first), expr->args);
    if (function == "fmin" || function == "fmax") return helper(function.substr(1), expr->args);
    if (function == "abs" || function == "rsqrt" || function == "tf32" || function == "fast_exp" ||
        (function == "exp" && has_vectors_))
        return helper(function, expr->args);
    return call(math_function(function, first), expr->args);
}

CExpressions::Text CExpressions::complex_operation(const Expr& expr) {
    const auto& args = expr->args;
    if (is_made_of_parts(expr)) return call(c_function_for(expr, "of"), args);
    if (const Expr scaling = with_real_factor(expr); scaling != expr) return plain_operator(scaling);
    switch (expr->op) {
        case Op::Cast: return conversion(expr);
        case Op::Call: return helper(expr->name, args);
        case Op::Multiply: return helper("multiply", args);
        case Op::Power: return helper("power", args);
        default: return plain_operator(expr);
    }
}

CExpressions::Text CExpressions::division(const Expr& expr) {
    const std::string function = c_function_for(expr, expr->op == Op::Modulo ? "floor_mod" : "floor_div");
    if (has_float_type(expr)) return call(function, expr->args);
    // A range takes no account of wrapping, so it clears only an index or a constant of being zero.
    const Expr& divisor = expr->args[1];
    const Expr& bare = divisor->op == Op::Cast ? divisor->args[0] : divisor;
    const Interval range = range_of(divisor, ranges);
    if ((!divisor->type || bare->args.empty()) && (range.low >= 1 || (range.high && *range.high < 0))) {
        const auto plain = plain_division(expr);
        return plain ? *plain : call(function, expr->args);
    }
    return {cat("{}({}, POLYC_NONZERO({}))", function, print(expr->args[0]).text, print(divisor).text)};
}

CExpressions::Text CExpressions::power(const Expr& expr) {
    if (!has_float_type(expr)) return helper("power", expr->args);
    if (const auto exponent = small_exponent(expr))
        return helper("small_power", {expr->args[0], ir::integer(*exponent)});
    return call(math_function("pow", expr), expr->args);
}

CExpressions::Text CExpressions::print(const Expr& expr) {
    const auto& args = expr->args;
    if (is_complex_operation(expr)) return complex_operation(expr);
    switch (expr->op) {
        case Op::Integer:
        case Op::Float:
        case Op::Boolean: return literal(expr);
        case Op::Variable: return variable(expr->name, Type::I64);
        case Op::Element: return cell(expr);
        case Op::Cast: return conversion(expr);
        case Op::Call: return function(expr);
        case Op::Resized: return {cat("({}){}", c_index_type(expr), operand(args[0], Unary)), Unary};
        case Op::Checked:
            return {cat("POLYC_CHECKED({}, {}, \"{}\")", c_index_type(expr), print(args[0]).text, expr->name)};
        case Op::InRange:
            return {cat("POLYC_IN_RANGE({}, {}, \"{}\")", print(args[0]).text, print(args[1]).text, expr->name)};
        case Op::FloorDivide:
        case Op::Modulo: return division(expr);
        case Op::Power: return power(expr);
        case Op::Minimum: return call(c_function_for(expr, "min"), args);
        case Op::Maximum: return call(c_function_for(expr, "max"), args);
        case Op::ShiftLeft:
        case Op::ShiftRight:
            if (has_plain_count(expr, type_in_c(expr))) return binary(expr, operator_symbol(expr->op), Bitwise);
            return helper(expr->op == Op::ShiftLeft ? "shift_left" : "shift_right", args);
        default: return plain_operator(expr);
    }
}

}  // namespace polyc::codegen
