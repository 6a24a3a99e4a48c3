#include "codegen/cuda_expressions.h"

#include <bit>
#include <cmath>

#include "ir/typing.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

using ir::Expr;
using ir::Op;

namespace {

bool has_float_type(const Expr& expr) {
    return expr->type && is_float(*expr->type);
}

std::string math_function(const std::string& name, const Expr& operand) {
    return operand->type == Type::F32 ? name + "f" : name;
}

std::string float_text(double value, Type type) {
    const std::string_view suffix = type == Type::F32 ? "f" : "";
    if (std::isnan(value)) return cat("polyc::not_a_number<{}>()", cuda_type(type));
    if (std::isinf(value)) return cat("{}polyc::infinity<{}>()", value < 0 ? "-" : "", cuda_type(type));
    const std::string digits = type == Type::F32 ? cat("{}", static_cast<float>(value)) : cat("{}", value);
    return cat("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "", suffix);
}

}  // namespace

CudaExpressions::Text CudaExpressions::literal(const Expr& expr) {
    if (expr->op == Op::Boolean) return {expr->integer != 0 ? "true" : "false"};
    std::string text;
    if (expr->op == Op::Float) {
        const Type type = expr->type.value_or(Type::F64);
        if (is_half(type)) return {cat("{}{{0x{:04x}}}", cuda_type(type), to_half_bits(expr->real, type))};
        text = float_text(expr->real, type);
    } else if (expr->type == Type::U64) {
        text = cat("{}ull", static_cast<std::uint64_t>(expr->integer));
    } else {
        const std::string_view suffix = expr->type == Type::U32                                      ? "u"
                                        : expr->type == Type::I64 || !fits(expr->integer, Type::I32) ? "ll"
                                                                                                     : "";
        // C has no literal for the lowest value of a type.
        if (expr->integer == lowest_integer(Type::I32) || expr->integer == lowest_integer(Type::I64))
            return {cat("{}{} - 1", expr->integer + 1, suffix), Additive};
        text = cat("{}{}", expr->integer, suffix);
    }
    return {text, text[0] == '-' ? Unary : Tightest};
}

std::string CudaExpressions::operand(const Expr& expr, int least) {
    const Text printed = print(expr);
    return printed.precedence < least ? cat("({})", printed.text) : printed.text;
}

CudaExpressions::Text CudaExpressions::binary(const Expr& expr, std::string_view symbol, Precedence precedence) {
    // Few readers know how C ranks its bitwise operators, or && against ||, so those get brackets.
    const int left = precedence == Bitwise ? Unary : precedence == Comparison ? Additive : precedence;
    const int right = precedence == Bitwise ? Unary : precedence == LogicalOr ? Bitwise : precedence + 1;
    const bool chains = expr->args[0]->op == expr->op;
    return {cat("{} {} {}", operand(expr->args[0], precedence == LogicalOr && !chains ? right : left), symbol,
                operand(expr->args[1], right)),
            precedence};
}

CudaExpressions::Text CudaExpressions::call(const std::string& function, const std::vector<Expr>& args) {
    return {cat("{}({})", function, join(args, ", ", [&](const Expr& arg) { return print(arg).text; }))};
}

CudaExpressions::Text CudaExpressions::converted(const Text& value, Type type) {
    const std::string_view name = cuda_type(type);
    if (name.find(' ') == std::string_view::npos) return {cat("{}({})", name, value.text)};
    return {value.precedence < Unary ? cat("({})({})", name, value.text) : cat("({}){}", name, value.text), Unary};
}

CudaExpressions::Text CudaExpressions::variable(const std::string& name, Type wanted) {
    for (std::size_t axis = 0; name[0] == '#' && axis < schedule::axis_count; ++axis) {
        if (name != axis_index(axis)) continue;
        if (axis >= schedule::first_thread_axis)
            return {cat("threadIdx.{}", "xyz"[axis - schedule::first_thread_axis])};
        return {cat("{}{}", program_.specialization.folds_grid ? "polyc_block_" : "blockIdx.", "xyz"[axis])};
    }
    const auto found = program_.kernel.variables.find(name);
    const Type held =
        found == program_.kernel.variables.end() ? program_.index_type() : program_.passed_type(found->second);
    return held == wanted ? Text{names_(name)} : converted({names_(name)}, wanted);
}

CudaExpressions::Text CudaExpressions::cell(const Expr& expr) {
    const auto found = program_.kernel.variables.find(expr->name);
    const ir::Variable* array = found == program_.kernel.variables.end() ? nullptr : &found->second;
    const bool is_table = array != nullptr && array->role == ir::Variable::Role::Table;
    std::string text = (is_table ? "tables::" : "") + names_(expr->name);
    const bool is_flat =
        is_table ||
        (array != nullptr && (array->is_temporary() ? array->space == ir::AddressSpace::Global : array->is_array));
    if (is_flat) return {cat("{}[{}]", text, print(array->offset(expr->args)).text)};
    for (const auto& index : expr->args) text += cat("[{}]", print(index).text);
    return {text};
}

CudaExpressions::Text CudaExpressions::conversion(const Expr& expr) {
    const Type type = expr->type.value_or(Type::I32);
    const Expr& value = expr->args[0];
    if (value->op == Op::Variable) return variable(value->name, type);
    const Type from = value->type.value_or(value->op == Op::Boolean ? Type::Bool : program_.index_type());
    if (from == type && is_float(type) && value->op == Op::Multiply)
        return call(type == Type::F32 ? "__fmul_rn" : "__dmul_rn", value->args);
    if (from == type) return print(value);
    if (is_half(type) && value->op == Op::Float) return literal(with_type(value, type));
    if (is_half(type) || is_half(from)) return call(cat("polyc::to_{}", type_name(type)), {value});
    // C leaves a float that does not fit a narrow type undefined, where the language wraps it.
    if (is_float(from) && is_integer(type) && size_of(type) < 4)
        return converted(converted(print(value), Type::I32), type);
    return converted(print(value), type);
}

CudaExpressions::Text CudaExpressions::function(const Expr& expr) {
    const std::string& name = expr->name;
    const Expr& first = expr->args[0];
    if (name == ir::found_index)
        return {cat("{0} == {1} ? -1 : {0}", atom(first),
                    literal(identity(ir::Reduction::ArgMin, 1, first->type.value_or(Type::I32))).text),
                Conditional};
    if (name == "abs") return call(has_float_type(first) ? math_function("fabs", first) : "polyc::abs", expr->args);
    if (name == "isnan" || name == "isinf") return call("polyc::is_" + name.substr(2), expr->args);
    if (name == "fast_exp") return call(first->type == Type::F32 ? "polyc::fast_exp" : "exp", expr->args);
    return call(math_function(name, first), expr->args);
}

CudaExpressions::Text CudaExpressions::division(const Expr& expr) {
    const bool is_quotient = expr->op == Op::FloorDivide;
    const Expr& divisor = expr->args[1];
    if (has_float_type(expr))
        return call(is_quotient ? "polyc::float_floor_div" : "polyc::float_floor_mod", expr->args);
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
    return call(
        cat("polyc::floor_{}<{}>", is_quotient ? "div" : "mod", cuda_type(expr->type.value_or(program_.index_type()))),
        expr->args);
}

CudaExpressions::Text CudaExpressions::shift(const Expr& expr) {
    const auto bits = static_cast<std::int64_t>(8 * size_of(expr->type.value_or(program_.index_type())));
    if (range_of(expr->args[1], ranges).within(0, bits - 1)) return binary(expr, operator_symbol(expr->op), Bitwise);
    return call(expr->op == Op::ShiftLeft ? "polyc::shift_left" : "polyc::shift_right", expr->args);
}

CudaExpressions::Text CudaExpressions::power(const Expr& expr) {
    if (!has_float_type(expr)) return call("polyc::integer_power", expr->args);
    const Expr& exponent = expr->args[1];
    const bool is_small = exponent->op == Op::Float && exponent->real >= 1 && exponent->real <= 4 &&
                          exponent->real == std::floor(exponent->real);
    if (!is_small) return call(math_function("pow", expr), expr->args);
    return call(cat("polyc::power<{}>", static_cast<int>(exponent->real)), {expr->args[0]});
}

CudaExpressions::Text CudaExpressions::print(const Expr& expr) {
    const auto& args = expr->args;
    switch (expr->op) {
        case Op::Integer:
        case Op::Float:
        case Op::Boolean: return literal(expr);
        case Op::None: return {"{}"};
        case Op::Variable: return variable(expr->name, program_.index_type());
        case Op::Element: return cell(expr);
        case Op::Lane: return {cat("{}[{}]", print(args[0]).text, print(args[1]).text)};
        case Op::Cast: return conversion(expr);
        case Op::Call: return function(expr);
        case Op::InRange: {
            const Text checked{
                cat("polyc::in_range({}, {}, \"{}\")", print(args[0]).text, print(args[1]).text, expr->name)};
            return args[0]->type.value_or(program_.index_type()) == program_.index_type()
                       ? checked
                       : converted(checked, program_.index_type());
        }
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
        case Op::FloorDivide:
        case Op::Modulo: return division(expr);
        case Op::Power: return power(expr);
        case Op::Minimum: return call(has_float_type(expr) ? math_function("fmin", expr) : "polyc::min", args);
        case Op::Maximum: return call(has_float_type(expr) ? math_function("fmax", expr) : "polyc::max", args);
        case Op::ShiftLeft:
        case Op::ShiftRight: return shift(expr);
        case Op::BitAnd:
        case Op::BitOr:
        case Op::BitXor: return binary(expr, operator_symbol(expr->op), Bitwise);
        case Op::And: return binary(expr, "&&", LogicalAnd);
        case Op::Or: return binary(expr, "||", LogicalOr);
        default:
            if (!is_comparison(expr->op)) fail_internal(cat("'{}' has no spelling in CUDA", to_string(expr)));
            return binary(expr, operator_symbol(expr->op), Comparison);
    }
}

}  // namespace polyc::codegen
