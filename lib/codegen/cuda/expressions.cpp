#include "codegen/cuda/expressions.h"

#include <fmt/args.h>

#include <cmath>

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/exact_indices.h"
#include "codegen/lowering/flat_offsets.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

using ir::Expr;
using ir::Op;

namespace {

bool is_integer_word(const Expr& expr) {
    return expr->type == Type::I32 || expr->type == Type::U32;
}

/// A value alone, or else its other factor and its constant one, which can then join a further constant.
std::vector<Expr> constant_factor_apart(const Expr& value) {
    for (std::size_t side = 0; side < 2 && value->op == Op::Multiply; ++side)
        if (!has_node(value->args[side], Op::Variable) && !has_node(value->args[side], Op::Element))
            return {value->args[1 - side], value->args[side]};
    return {value};
}

/// The f32 `x` of `floor(log2(x))`, or else null.
Expr floored_logarithm_of(const Expr& expr) {
    const auto is_call = [](const Expr& node, const char* name) { return node->op == Op::Call && node->name == name; };
    return is_call(expr, "floor") && expr->type == Type::F32 && is_call(expr->args[0], "log2") ? expr->args[0]->args[0]
                                                                                               : nullptr;
}

}  // namespace

CudaExpressions::Text CudaExpressions::literal(const Expr& expr) {
    if (expr->op == Op::Boolean) return {expr->integer != 0 ? "true" : "false"};
    if (expr->op == Op::Integer) return integer_literal(expr);
    const Type type = expr->type.value_or(plain_float);
    if (is_narrow_float(type)) return {cat("{}{{0x{:04x}}}", cuda_type(type), to_narrow_bits(expr->real, type))};
    if (std::isnan(expr->real)) return {cat("polyc::not_a_number<{}>()", cuda_type(type))};
    const std::string text = std::isinf(expr->real)
                                 ? cat("{}polyc::infinity<{}>()", expr->real < 0 ? "-" : "", cuda_type(type))
                                 : finite_literal(expr->real, type);
    return {text, text[0] == '-' ? Unary : Tightest};
}

CudaExpressions::Text CudaExpressions::converted(const Text& value, Type type) {
    const std::string_view name = cuda_type(type);
    if (name.find(' ') == std::string_view::npos) return {cat("{}({})", name, value.text)};
    return {value.precedence < Unary ? cat("({})({})", name, value.text) : cat("({}){}", name, value.text), Unary};
}

std::string_view CudaExpressions::index_type_of(const Expr& index) const {
    const std::int64_t bits = index_bits(index, program_.specialization.is_wide ? 64 : 32);
    return bits == 128 ? "__int128_t" : cuda_type(bits == 64 ? Type::I64 : Type::I32);
}

CudaExpressions::Text CudaExpressions::variable(const std::string& name, Type wanted) {
    for (std::size_t axis = 0; name[0] == '#' && axis < schedule::axis_count; ++axis) {
        if (name != axis_index(axis)) continue;
        if (axis + 1 == schedule::axis_count && first_layer > 0)
            return {cat("threadIdx.z - {}", first_layer), Additive};
        if (axis >= schedule::first_thread_axis)
            return {cat("threadIdx.{}", "xyz"[axis - schedule::first_thread_axis])};
        return {cat("{}{}", folds_grid ? "polyc_block_" : "blockIdx.", "xyz"[axis])};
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
    const bool is_plain_tile = array != nullptr && array->space == ir::AddressSpace::Local &&
                               array->shape.size() == expr->args.size() && !swizzled.contains(expr->name);
    // A loop that runs through several rows needs no divisions to find its cell.
    const Expr joined = is_flat || is_plain_tile ? joined_offset(*array, expr->args) : nullptr;
    if (joined && !is_flat) text = cat("(&{}{})", text, join(expr->args, "", [](const Expr&) { return "[0]"; }));
    std::vector<Expr> indices = joined    ? std::vector{joined}
                                : is_flat ? std::vector{array->offset(expr->args)}
                                          : expr->args;
    std::string in_panels;
    if (swizzled.contains(expr->name)) {
        in_panels = call("", {indices.end() - 2, indices.end()}).text;
        indices.resize(indices.size() - 2);
    }
    for (const auto& index : indices) text += cat("[{}]", print(index).text);
    text += in_panels;
    if (is_table && tables_of_bits.contains(expr->name))
        return {cat("polyc::bit_cast<{}>({})", cuda_type(known_type(array->type)), text)};
    return {text};
}

CudaExpressions::Text CudaExpressions::conversion(const Expr& expr) {
    const Type type = known_type(expr->type);
    const Expr& value = expr->args[0];
    if (value->op == Op::Variable) return variable(value->name, type);
    const Type from = value->type.value_or(value->op == Op::Boolean ? Type::Bool : program_.index_type());
    if (is_rounded_product(expr)) return call(type == Type::F32 ? "__fmul_rn" : "__dmul_rn", value->args);
    if (from == type) return print(value);
    if (is_narrow_float(type) && value->op == Op::Float) return literal(with_type(value, type));
    if (is_narrow_float(type) || is_narrow_float(from)) return call(cat("polyc::to_{}", type_name(type)), {value});
    // C leaves a float that does not fit a narrow type undefined, where the language wraps it.
    if (is_float(from) && is_integer(type) && size_of(type) < 4)
        return converted(converted(print(value), Type::I32), type);
    return converted(print(value), type);
}

CudaExpressions::Text CudaExpressions::function(const Expr& expr) {
    const std::string& name = expr->name;
    if (name.starts_with(ir::user_function)) return converted(call(name, expr->args), known_type(expr->type));
    if (const IntrinsicFacts* facts = as_intrinsic(expr)) {
        fmt::dynamic_format_arg_store<fmt::format_context> operands;
        for (const auto& operand : expr->args) operands.push_back(print(operand).text);
        if (expr->type) operands.push_back(fmt::arg("type", std::string(cuda_type(*expr->type))));
        return {fmt::vformat(facts->cuda, operands)};
    }
    const Expr& first = expr->args[0];
    if (name == ir::found_index.name)
        return {cat("{0} == {1} ? -1 : {0}", atom(first),
                    literal(identity(ir::Reduction::ArgMin, 1, known_type(first->type))).text),
                Conditional};
    if (name == ir::bit_cast.name)
        return call(cat("polyc::bit_cast<{}, {}>", cuda_type(type_of(expr)), cuda_type(type_of(first))), {first});
    if (const Expr number = floored_logarithm_of(expr)) return call("polyc::floor_log2", {number});
    if (name == "tf32") return call("polyc::tf32", expr->args);
    if (name == "abs") return call(has_float_type(first) ? math_function("fabs", first) : "polyc::abs", expr->args);
    if (name == "isnan" || name == "isinf") return call("polyc::is_" + name.substr(2), expr->args);
    if (name == "fast_exp")
        return first->type == Type::F32 ? call("polyc::fast_exp", constant_factor_apart(first)) : call("exp", {first});
    return call(math_function(name, first), expr->args);
}

/// It has a complex operand, or makes a complex number of parts.
CudaExpressions::Text CudaExpressions::complex_operation(const Expr& expr) {
    const auto& args = expr->args;
    if (is_made_of_parts(expr))
        return {cat("{}{{{}, {}}}", cuda_type(type_of(expr)), print(args[0]).text, print(args[1]).text)};
    if (const Expr scaling = with_real_factor(expr); scaling != expr) return plain_operator(scaling);
    switch (expr->op) {
        case Op::Cast:
            if (expr->type == args[0]->type) return print(args[0]);
            return call(cat("polyc::complex_cast<{}>", cuda_type(part_of(type_of(expr)))), args);
        case Op::Call:
            if (expr->name == "real" || expr->name == "imag")
                return {cat("{}.{}", print(args[0]).within(Tightest), expr->name)};
            return call("polyc::complex_" + expr->name, args);
        case Op::Divide: return call("polyc::complex_divide", args);
        case Op::Power: return call("polyc::complex_power", args);
        default: return plain_operator(expr);
    }
}

CudaExpressions::Text CudaExpressions::division(const Expr& expr) {
    const bool is_quotient = expr->op == Op::FloorDivide;
    if (has_float_type(expr))
        return call(is_quotient ? "polyc::float_floor_div" : "polyc::float_floor_mod", expr->args);
    if (const auto plain = plain_division(expr)) return *plain;
    return call(cat("polyc::floor_{}<{}>", is_quotient ? "div" : "mod",
                    expr->type ? cuda_type(*expr->type) : index_type_of(expr)),
                expr->args);
}

CudaExpressions::Text CudaExpressions::shift(const Expr& expr) {
    if (has_plain_count(expr, expr->type.value_or(program_.index_type())))
        return binary(expr, operator_symbol(expr->op), Bitwise);
    return call(expr->op == Op::ShiftLeft ? "polyc::shift_left" : "polyc::shift_right", expr->args);
}

CudaExpressions::Text CudaExpressions::power(const Expr& expr) {
    if (!has_float_type(expr)) return call("polyc::integer_power", expr->args);
    if (const auto exponent = small_exponent(expr)) return call(cat("polyc::power<{}>", *exponent), {expr->args[0]});
    return call(math_function("pow", expr), expr->args);
}

/// Any value may turn out to be a negation once loops are unrolled. An index is only hidden if it plainly is one, or in
/// the ends of a loop that is not unrolled, since the compiler needs to know those of the others.
CudaExpressions::Text CudaExpressions::extremum(const Expr& expr) {
    const std::string name = expr->op == Op::Minimum ? "min" : "max";
    for (std::size_t side = 0; side < 2 && expr->op == Op::Maximum; ++side) {
        const Expr number = floored_logarithm_of(expr->args[side]);
        const Expr& least = expr->args[1 - side];
        if (number && least->op == Op::Float && std::abs(least->real) <= 126 && least->real == std::floor(least->real))
            return {cat("polyc::floor_log2({}, {})", print(number).text, static_cast<int>(least->real))};
    }
    if (has_float_type(expr)) return call(math_function("f" + name, expr), expr->args);
    const auto printed = [&](const Expr& side) {
        const bool is_hidden =
            side->op == Op::Negate ? !is_integer_word(side) : is_integer_word(expr) && side->op != Op::Integer;
        return (is_hidden ? opaque(print(side)) : print(side)).text;
    };
    const bool is_chained = !expr->type && (chaining_ == Chaining::All ||
                                            (chaining_ == Chaining::AllButAMinimum && expr->op == Op::Maximum));
    const Chaining around = std::exchange(chaining_, chaining_ == Chaining::None ? Chaining::None : Chaining::All);
    const Text whole = {cat("polyc::{}({})", name, join(expr->args, ", ", printed))};
    chaining_ = around;
    return is_chained ? opaque(whole) : whole;
}

/// To count a loop's turns, CUDA's compiler takes the maximum of its two ends, and negates the operands of a minimum.
std::pair<std::string, std::string> CudaExpressions::start_and_test(const For& loop, const Expr& test) {
    if (!loop.is_unrolled) chaining_ = Chaining::All;
    std::string start = print(loop.low).text;
    if (!loop.is_unrolled) chaining_ = Chaining::AllButAMinimum;
    std::string goes_on = print(test).text;
    chaining_ = Chaining::None;
    return {std::move(start), std::move(goes_on)};
}

CudaExpressions::Text CudaExpressions::opaque(const Text& value) {
    return {cat("polyc::opaque({})", value.text)};
}

CudaExpressions::Text CudaExpressions::print(const Expr& expr) {
    const auto& args = expr->args;
    if (is_complex_operation(expr)) return complex_operation(expr);
    switch (expr->op) {
        case Op::Integer:
        case Op::Float:
        case Op::Boolean: return literal(expr);
        case Op::None: return {"{}"};
        case Op::List: return {join(args, ", ", [&](const Expr& item) { return print(item).text; })};
        case Op::Variable: return variable(expr->name, program_.index_type());
        case Op::Element: return cell(expr);
        case Op::Lane: return {cat("{}[{}]", print(args[0]).text, print(args[1]).text)};
        case Op::Cast: return conversion(expr);
        case Op::Call: return function(expr);
        case Op::Resized: return {cat("({}){}", index_type_of(expr), operand(args[0], Unary)), Unary};
        case Op::Checked:
            return {cat("polyc::checked<{}>({}, \"{}\")", index_type_of(expr), print(args[0]).text, expr->name)};
        case Op::InRange: {
            const Text checked{
                cat("polyc::in_range({}, {}, \"{}\")", print(args[0]).text, print(args[1]).text, expr->name)};
            return args[0]->type.value_or(program_.index_type()) == program_.index_type()
                       ? checked
                       : converted(checked, program_.index_type());
        }
        case Op::FloorDivide:
        case Op::Modulo: return division(expr);
        case Op::Power: return power(expr);
        case Op::Minimum:
        case Op::Maximum: return extremum(expr);
        case Op::Negate: return is_integer_word(expr) ? opaque(plain_operator(expr)) : plain_operator(expr);
        case Op::ShiftLeft:
        case Op::ShiftRight: return shift(expr);
        default: return plain_operator(expr);
    }
}

}  // namespace polyc::codegen
