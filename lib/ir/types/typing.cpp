#include "ir/types/typing.h"

#include <cmath>
#include <limits>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/complex.h"
#include "ir/types/origins.h"
#include "ir/types/scalars.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

// Whether atomic updates commute is also asked before a call has bound the types. These stand in until then.
constexpr Type unbound_cell = Type::I32;
constexpr Type unbound_target = Type::F32;

Type target_of_cast(const Kernel& kernel, const Expr& cast) {
    if (cast->name.empty()) return known_type(cast->type);
    if (cast->name.starts_with(to_type_variable))
        return kernel.type_variables.at(cast->name.substr(to_type_variable.size())).type.value_or(unbound_target);
    return kernel.variable(cast->name).type.value_or(unbound_target);
}

/// The smallest type that holds both, as NumPy has it, except that an integer never widens a float.
Type join_types(Type a, Type b) {
    if (a == b || b == Type::Bool) return a;
    if (a == Type::Bool) return b;
    if (is_complex(a) || is_complex(b)) return complex_of(widened(join_types(part_of(a), part_of(b))));
    if (is_float(a) != is_float(b)) return widened(is_float(a) ? a : b);
    if (is_float(a)) return a == Type::F64 || b == Type::F64 ? Type::F64 : Type::F32;
    if (is_unsigned(a) == is_unsigned(b)) return size_of(a) > size_of(b) ? a : b;
    if (is_unsigned(a)) std::swap(a, b);
    if (size_of(a) > size_of(b)) return a;
    return b == Type::U64 ? Type::U64 : b == Type::U32 ? Type::I64 : Type::I32;
}

Expr typed_node(const Expr& original, std::vector<Expr> args, Type type) {
    Node node = *original;
    node.args = std::move(args);
    node.type = type;
    return make(std::move(node));
}

Expr float_literal(double value, Type type) {
    return make({.op = Op::Float, .real = round_to(value, type), .type = type});
}

/// Index arithmetic has no types, not even those of literals that stand for parameters.
Expr exact(const Expr& index) {
    return rewrite(
        index, [](const Expr& node) { return node->op == Op::Integer && node->type ? integer(node->integer) : node; });
}

/// The integer literals that a typed expression which adapts can yield.
Interval literals_of(const Expr& expr) {
    if (expr->origin.typed_like) return literals_of(expr->origin.typed_like);
    if (expr->op == Op::Select) return literals_of(expr->args[1]).joined(literals_of(expr->args[2]));
    if (expr->op == Op::Integer) return {expr->integer, expr->integer};
    const Type type = expr->type.value_or(plain_integer);
    return {lowest_integer(type), highest_integer(type)};
}

bool literals_fit(const Expr& expr, Type type) {
    const Interval literals = literals_of(expr);
    return fits(literals.low.value_or(0), type) && fits(literals.high.value_or(0), type);
}

/// Redoes an expression of literals in single precision.
Expr retyped(const Expr& expr) {
    if (expr->type != Type::F64 && expr->type != Type::C128) return expr;
    const Type to = expr->type == Type::F64 ? Type::F32 : Type::C64;
    if (expr->op == Op::Float) return float_literal(expr->real, to);
    if (expr->op == Op::Element || expr->op == Op::Lane) return cast(expr, to);
    std::vector<Expr> args = expr->args;
    if (expr->op == Op::Cast) return args[0]->type == to ? args[0] : cast(args[0], to);
    for (std::size_t i = expr->op == Op::Select ? 1 : 0; i < args.size(); ++i) args[i] = retyped(args[i]);
    return typed_node(expr, std::move(args), to);
}

/// Of a typed integer: whether it is sure to be a value of at most 16 bits.
bool is_short_integer(const Expr& value) {
    if (value->type && size_of(*value->type) <= 2) return !is_float(*value->type);
    if (value->type != Type::I32) return false;
    if (value->op == Op::Select) return is_short_integer(value->args[1]) && is_short_integer(value->args[2]);
    return value->op == Op::Cast ? is_short_integer(value->args[0]) : is_integer(value, 0);
}

bool takes_only_integers(Op op) {
    return op == Op::BitNot || (op >= Op::ShiftLeft && op <= Op::BitXor);
}

bool may_be_negative(const Expr& integer) {
    const Type type = known_type(integer->type);
    return type != Type::Bool && !is_unsigned(type) && (integer->op != Op::Integer || integer->integer < 0);
}

/// No type holds both u64 and negative numbers, so a comparison of the two first looks at the sign of `operand`,
/// which stands on the given side of it.
Expr with_sign_test(const Expr& comparison, const Expr& operand, std::size_t side) {
    const Type type = widened(known_type(operand->type));
    const Expr is_negative =
        make({.op = Op::Less, .type = Type::Bool, .args = {cast(operand, type), with_type(integer(0), type)}});
    const bool if_negative = apply_operator(comparison->op, side == 0 ? -1 : 0, side == 0 ? 0 : -1) == 1;
    return make({.op = Op::Select,
                 .type = Type::Bool,
                 .args = {is_negative, with_type(boolean(if_negative), Type::Bool), comparison}});
}

[[noreturn]] void refuse_untyped(const Kernel& kernel, const Variable& variable) {
    Refusal refusal(variable.where, cat("the type of '{}' is not known", variable.name));
    if (variable.name == "true" || variable.name == "false") refusal.help("the truth values are True and False");
    // An undeclared name becomes an argument, and so does a misspelt one.
    std::vector<std::string> known = keys(kernel.inames);
    for (const auto& [name, other] : kernel.variables)
        if (other.type || other.role == Variable::Role::Temporary) known.push_back(name);
    std::erase(known, variable.name);
    if (variable.name.size() > 2) refusal.suggest(variable.name, known);
    refusal.help(cat("declare it, or give it as in --type {}=f32", variable.name)).raise();
}

void check_bit_cast(const Expr& typed) {
    const Type from = known_type(typed->args[0]->type);
    const Type to = known_type(typed->type);
    if (from == Type::Bool || to == Type::Bool) refuse(typed->where, "bitcast neither takes nor gives a bool");
    if (is_complex(to)) refuse(typed->where, "bitcast gives no complex number");
    if (size_of(from) != size_of(to))
        Refusal(typed->where, cat("bitcast needs two types of one size, but {} has {} bits and {} has {}",
                                  type_name(from), 8 * size_of(from), type_name(to), 8 * size_of(to)))
            .help("arithmetic widens small types, so convert the value first, as in bitcast(f16, u16(a + b))")
            .raise();
}

/// Types widen while they are inferred, so this waits until they are settled.
void check_bit_casts(const Instruction& instruction, const Typer& typer) {
    const auto is_bit_cast = [](const Expr& node) { return node->op == Op::Call && node->name == bit_cast.name; };
    bool has_one = false;
    std::vector<Expr> parts = instruction.values;
    append(parts, instruction.targets);
    append(parts, instruction.predicates);
    for (const auto& part : parts) visit(part, [&](const Expr& node) { has_one = has_one || is_bit_cast(node); });
    if (!has_one) return;
    for (const auto& typed : typer.expressions(instruction))
        visit(typed, [&](const Expr& node) {
            if (is_bit_cast(node)) check_bit_cast(node);
        });
}

/// Transforms move and remove what is stored in a variable, so only the unscheduled kernel says its type.
void take_reference_types(Kernel& kernel, Type iname_type) {
    Kernel reference = *kernel.unscheduled;
    reference.type_variables = kernel.type_variables;
    for (auto& [name, variable] : reference.variables) variable.type = kernel.variable(name).type;
    infer_types(reference, iname_type);
    for (auto& [name, variable] : kernel.variables)
        if (const auto source = reference.variables.find(variable.type_source.empty() ? name : variable.type_source);
            source != reference.variables.end())
            variable.type = source->second.type;
    kernel.unscheduled = std::make_shared<const Kernel>(std::move(reference));
}

}  // namespace

Type widened(Type type) {
    return facts_of(type).computed_in;
}

Type Typer::common_type(const Typed& a, const Typed& b) {
    if (a.adapts == b.adapts) return join_types(widened(a.type), widened(b.type));
    const Typed& literal = a.adapts ? a : b;
    const Type met = widened(a.adapts ? b.type : a.type);
    if (is_inexact(met)) return is_complex(literal.type) ? complex_of(part_of(met)) : met;
    if (is_inexact(literal.type)) return is_complex(literal.type) ? Type::C128 : Type::F64;
    return literals_fit(literal.expr, met) ? met : join_types(met, Type::I64);
}

/// Whether it is an iname as a value, and data may bound that iname beyond the range of its type.
bool Typer::may_be_too_large(const Expr& typed) const {
    if (typed->op != Op::Cast || typed->type != Type::I32 || typed->args[0]->type) return false;
    const auto is_wide = [&](const Expr& bound) {
        const Variable& variable = kernel_.variable(bound->name);
        return variable.role != Variable::Role::Derived && widened(variable.type.value_or(plain_integer)) != Type::I32;
    };
    const NameSet inames = variables_in(typed);
    return any_of(kernel_.instructions, [&](const Instruction& instruction) {
        return any_of(instruction.bounds, is_wide) &&
               any_of(inames, [&](const std::string& iname) { return instruction.has_iname(iname); });
    });
}

Expr Typer::convert(const Typed& value, Type type) const {
    const Expr& expr = value.expr;
    if (value.type == type) return expr;
    if (is_complex(value.type) || is_complex(type)) return convert_complex(value, type);
    if (!is_narrow_float(type) && may_be_too_large(expr)) return cast(expr->args[0], type);
    if (expr->op == Op::Integer && value.type != Type::U64) {
        if (is_float(type) && !is_narrow_float(type)) return float_literal(static_cast<double>(expr->integer), type);
        if (is_integer(type)) return with_type(integer(wrap(expr->integer, type)), type);
    }
    if (value.adapts && is_float(value.type) && type == Type::F32) return retyped(expr);
    // Narrow floats go through f32, which holds them exactly.
    if (is_narrow_float(value.type) && type != Type::F32) return cast(cast(expr, Type::F32), type);
    // So do short integers. Others would be rounded twice there.
    if (is_narrow_float(type) && !is_float(value.type))
        return cast(convert(value, is_short_integer(expr) ? Type::F32 : Type::F64), type);
    return cast(expr, type);
}

Expr Typer::convert_complex(const Typed& value, Type type) const {
    const Expr& expr = value.expr;
    if (type == Type::Bool)
        return make({.op = Op::NotEqual, .type = type, .args = {expr, complex_literal(0, 0, value.type)}});
    if (!is_complex(value.type)) {
        const Expr zero = complex_literal(0, 0, type, expr->where);
        return with_args(zero, {convert(value, part_of(type)), zero->args[1]});
    }
    if (is_complex(type) && is_complex_literal(expr))
        return complex_literal(expr->args[0]->real, expr->args[1]->real, type, expr->where);
    // A cast to a real type is refused once the types are settled.
    return value.adapts && type == Type::C64 ? retyped(expr) : cast(expr, type);
}

Typer::Typed Typer::combine(const Expr& expr, std::vector<Typed> operands, bool needs_float) const {
    const bool adapts = all_of(operands, [](const Typed& operand) { return operand.adapts; });
    Typed result = operands[0];
    for (const auto& operand : operands) {
        const bool both_adapt = result.adapts && operand.adapts;
        result = {result.expr, common_type(result, operand), both_adapt};
    }
    const bool becomes_float = needs_float && !is_inexact(result.type);
    const Type type = becomes_float ? Type::F64 : result.type;
    std::vector<Expr> args = mapped(operands, [&](const auto& operand) { return convert(operand, type); });
    return {typed_node(expr, std::move(args), type), type, adapts && is_inexact(type) && !becomes_float};
}

Typer::Typed Typer::type_stand_in(const Expr& expr) const {
    const Typed model = type(expr->origin.typed_like);
    const Expr plain = inline_rules(typed_like(expr, nullptr));
    const bool is_exact = model.type == Type::Bool ? is_affine_condition(plain) : is_index(plain) || is_affine(plain);
    const Expr value = plain->op == Op::Integer || !is_exact ? convert(type(plain), model.type)
                       : model.type == Type::Bool            ? cast(condition(plain), Type::Bool)
                                                             : cast(exact(plain), model.type);
    return {model.adapts ? typed_like(value, expr->origin.typed_like) : value, model.type, model.adapts};
}

Typer::Typed Typer::type_call(const Expr& expr) const {
    if (expr->name.starts_with(user_function)) {
        std::vector<Expr> args = mapped(expr->args, [&](const Expr& arg) { return type(arg).expr; });
        return {with_args(expr, std::move(args)), known_type(expr->type)};
    }
    if (expr->name == bit_cast.name) {
        const Type target = expr->type ? *expr->type : type(expr->args[1]).type;
        return {typed_node(expr, {type(expr->args[0]).expr}, target), target};
    }
    if (expr->name == "tf32") return {typed_node(expr, {value_as(expr->args[0], Type::F32)}, Type::F32), Type::F32};
    std::vector<Typed> operands = mapped(expr->args, [&](const auto& arg) { return type(arg); });
    if (expr->name == "ldexp" && !expr->type) {
        if (is_inexact(operands[1].type) || is_complex(operands[0].type))
            refuse(expr->where, "the exponent of ldexp is an integer, and its value is real");
        // Back ends take arguments of one type. Past these ends no result changes, and each exponent is exact.
        const Type result = is_float(operands[0].type) ? widened(operands[0].type) : Type::F64;
        Expr exponent = convert(operands[1], result);
        for (const auto& [op, end] : {std::pair(Op::Maximum, -4096), std::pair(Op::Minimum, 4096)})
            exponent = with_type(make(op, {exponent, value_as(integer(end), result)}), result);
        return {typed_node(expr, {convert(operands[0], result), exponent}, result), result};
    }
    const LanguageFunction* function = find_function(expr->name);
    if (function == nullptr) fail_internal(cat("there is no function '{}'", expr->name));
    // Integer literals make a complex one that adapts, as 1 + 2j does.
    for (auto& part : operands)
        if (is_made_of_parts(expr) && part.adapts && is_integer(part.type))
            part = {convert(part, plain_float), plain_float, true};
    const Typed result = combine(expr, std::move(operands), function->needs_floats);
    if (function->gives_bool) return {with_type(result.expr, Type::Bool), Type::Bool};
    return type_parts(result);
}

/// Corrects a call that has the type of its arguments, if it makes a complex number or takes one apart.
Typer::Typed Typer::type_parts(const Typed& call) const {
    const std::string& name = call.expr->name;
    const auto as = [&](const Expr& expr, Type type) { return Typed{with_type(expr, type), type, call.adapts}; };
    if (is_made_of_parts(call.expr)) return as(call.expr, complex_of(part_of(call.type)));
    if (is_complex(call.type))
        return name == "real" || name == "imag" || name == "abs" || name == "angle" ? as(call.expr, part_of(call.type))
                                                                                    : call;
    const Expr& value = call.expr->args[0];
    if (name == "real" || name == "conj") return {value, call.type, call.adapts};
    if (name == "imag") return as(literal_of_type(integer(0), call.type, ""), call.type);
    if (name != "angle") return call;
    return as(with_args(call.expr, {convert({value, call.type}, complex_of(call.type))}), call.type);
}

Typer::Typed Typer::type_operator(const Expr& expr) const {
    const Op op = expr->op;
    std::vector<Typed> operands;
    for (const auto& arg : expr->args) {
        operands.push_back(type(arg));
        if (takes_only_integers(op) && is_inexact(operands.back().type))
            refuse(expr->where, cat("'{}' takes integers, but '{}' is {}", operator_symbol(op), to_string(arg),
                                    type_name(operands.back().type)));
    }
    // The remainder of an iname fits its type, even where the iname does not.
    if ((op == Op::Modulo || op == Op::BitAnd) && may_be_too_large(operands[0].expr) && operands[1].adapts &&
        expr->args[1]->op == Op::Integer && expr->args[1]->integer > 0 && operands[1].type == Type::I32) {
        const Expr wide =
            typed_node(expr, {convert(operands[0], Type::I64), convert(operands[1], Type::I64)}, Type::I64);
        return {cast(wide, Type::I32), Type::I32};
    }
    if (op == Op::ShiftLeft || op == Op::ShiftRight) {
        const Type type = operands[0].adapts ? common_type(operands[0], operands[1]) : widened(operands[0].type);
        return {typed_node(expr, {convert(operands[0], type), convert(operands[1], widened(operands[1].type))}, type),
                type};
    }
    if (takes_only_integers(op) && all_of(operands, [](const Typed& operand) { return operand.type == Type::Bool; })) {
        if (op == Op::BitNot) return {with_type(negation(operands[0].expr), Type::Bool), Type::Bool};
        return {typed_node(expr, {operands[0].expr, operands[1].expr}, Type::Bool), Type::Bool};
    }
    Typed result = combine(expr, operands, op == Op::Divide);
    if (!is_comparison(op)) return result;
    Expr outcome = with_type(result.expr, Type::Bool);
    for (std::size_t side = 0; side < 2 && result.type == Type::U64; ++side)
        if (may_be_negative(operands[side].expr)) outcome = with_sign_test(outcome, operands[side].expr, side);
    return {outcome, Type::Bool};
}

Typer::Typed Typer::type(const Expr& expr) const {
    const auto& args = expr->args;
    if (expr->origin.typed_like) return type_stand_in(expr);
    switch (expr->op) {
        case Op::Integer: {
            const Type type = expr->type.value_or(fits(expr->integer, Type::I32) ? Type::I32 : Type::I64);
            return {with_type(expr, type), type, !expr->type};
        }
        case Op::Float:
            // `0.1f` has lost its other digits, even where it meets an f64.
            if (expr->type) return {with(expr, &Node::real, round_to(expr->real, *expr->type)), *expr->type};
            return {with_type(expr, plain_float), plain_float, true};
        case Op::Boolean: return {with_type(expr, Type::Bool), Type::Bool};
        case Op::Variable: {
            const Type type = kernel_.is_parameter(expr->name) ? kernel_.variable(expr->name).type.value_or(iname_type_)
                                                               : iname_type_;
            return {cast(expr, widened(type)), widened(type)};
        }
        case Op::Element:
        case Op::Lane: {
            // Generated code's own variables come with their types.
            const Expr typed = expr->type ? expr : cell(expr);
            return {typed, known_type(typed->type)};
        }
        case Op::Cast: {
            const Type target = target_of_cast(kernel_, expr);
            const Typed value = type(args[0]);
            if (!expr->name.empty() && !expr->name.starts_with(to_type_variable))
                return {convert(value, target), target};
            if (target == Type::I32 && may_be_too_large(value.expr))
                return {cast(convert(value, Type::I64), target), target};
            // This cast changes no type, but keeps a GPU from fusing the product with an addition.
            const bool rounds_product = is_float(target) && value.type == target && value.expr->op == Op::Multiply;
            return {rounds_product ? cast(value.expr, target) : convert(value, target), target};
        }
        case Op::RuleUse: return type(apply_rule(expr));
        case Op::Call: return type_call(expr);
        case Op::Not: return {typed_node(expr, {condition(args[0])}, Type::Bool), Type::Bool};
        case Op::And:
        case Op::Or: return {typed_node(expr, {condition(args[0]), condition(args[1])}, Type::Bool), Type::Bool};
        case Op::Select: {
            const Typed a = type(args[1]);
            const Typed b = type(args[2]);
            const Type common = a.type == b.type ? a.type : common_type(a, b);
            return {typed_node(expr, {condition(args[0]), convert(a, common), convert(b, common)}, common), common,
                    a.adapts && b.adapts};
        }
        default: return type_operator(expr);
    }
}

Expr Typer::value_as(const Expr& expr, Type type) const {
    return convert(this->type(expr), type);
}

Expr Typer::condition(const Expr& expr) const {
    Expr plain = inline_rules(expr);
    const bool is_logical =
        is_comparison(plain->op) || plain->op == Op::And || plain->op == Op::Or || plain->op == Op::Not;
    if (!is_affine_condition(plain)) return value_as(plain, Type::Bool);
    return exact(is_logical || plain->op == Op::Boolean ? plain : make(Op::NotEqual, {plain, integer(0)}));
}

Expr Typer::cell(const Expr& expr) const {
    std::vector<Expr> indices;
    for (const auto& arg : expr->args) {
        const Expr index = inline_rules(arg);
        if (is_index(index) || is_affine(index)) {
            indices.push_back(exact(index));
            continue;
        }
        const Typed typed = type(index);
        if (is_inexact(typed.type))
            Refusal(index->where ? index->where : expr->where,
                    cat("a subscript of '{}' must be an integer, but '{}' is {}", expr->name, to_string(index),
                        type_name(typed.type)))
                .help("'//' divides integers, and i32(...) converts a float")
                .raise();
        indices.push_back(convert(typed, widened(typed.type)));
    }
    return typed_node(expr, std::move(indices), kernel_.variable(expr->name).type.value_or(unbound_cell));
}

std::vector<Expr> Typer::expressions(const Instruction& instruction) const {
    auto typed = mapped(instruction.predicates, [&](const auto& predicate) { return condition(predicate); });
    for (std::size_t i = 0; i < instruction.values.size(); ++i) {
        typed.push_back(cell(instruction.targets[i]));
        typed.push_back(value_as(instruction.values[i], known_type(typed.back()->type)));
    }
    return typed;
}

Expr Typer::literal_like(const Expr& expr) const {
    const Typed value = type(expr);
    if (!value.adapts) return literal_of_type(integer(0), value.type, "");
    if (is_inexact(value.type)) return adapting_zero(value.type);
    // It must fit the same types as all of those literals.
    const Interval literals = literals_of(value.expr);
    if (literals.low >= 0) return integer(literals.high.value_or(0));
    return integer(lowest_integer(literals_fit(value.expr, Type::I32) ? Type::I32 : Type::I64));
}

Expr Typer::fold(Reduction reduction, const Expr& accumulator, const Expr& value) const {
    const Expr so_far = cell(accumulator);
    const Type type = known_type(so_far->type);
    return make({.op = operator_of(reduction), .type = type, .args = {so_far, value_as(value, type)}});
}

Expr identity(Reduction reduction, std::size_t accumulator, Type type) {
    const bool seeks_lowest = accumulator == 1 || reduction == Reduction::Min || reduction == Reduction::ArgMin;
    const bool is_arithmetic = reduction == Reduction::Sum || reduction == Reduction::Product;
    const int neutral = reduction == Reduction::Product ? 1 : 0;
    if (is_complex(type)) return complex_literal(neutral, 0, type);
    if (is_float(type)) {
        constexpr double infinity = std::numeric_limits<double>::infinity();
        return float_literal(is_arithmetic ? neutral : seeks_lowest ? infinity : -infinity, type);
    }
    return with_type(integer(is_arithmetic  ? neutral
                             : seeks_lowest ? highest_integer(type)
                                            : lowest_integer(type)),
                     type);
}

void bind_type(Kernel& kernel, const std::string& name, Type type) {
    const auto conflict = [&](const Location& where, const std::string& subject, Type known) {
        refuse(where, cat("{} is {}, not {}", subject, type_name(known), type_name(type)));
    };
    const auto found = kernel.variables.find(name);
    const std::string variable_name = found == kernel.variables.end() ? name : found->second.type_variable;
    if (found != kernel.variables.end() && variable_name.empty()) {
        Variable& variable = found->second;
        if (variable.type && variable.type != type) conflict(variable.where, cat("'{}'", name), *variable.type);
        if (variable.argument().is_index && !is_integer(type))
            refuse(variable.where, cat("'{}' is used as an integer, so it cannot be {}", name, type_name(type)));
        variable.type = type;
        if (!variable.is_array && is_unsigned(type)) mark_wrapping(kernel);
        return;
    }
    if (!kernel.type_variables.contains(variable_name)) {
        std::vector<std::string> known = kernel.arguments;
        append(known, keys(kernel.type_variables));
        Refusal({}, cat("'{}' is neither a variable nor a type variable of '{}'", name, kernel.name))
            .suggest(name, known)
            .raise();
    }
    TypeVariable& shared = kernel.type_variables.at(variable_name);
    const Location where = found == kernel.variables.end() ? shared.where : found->second.where;
    const std::string subject =
        name == variable_name ? cat("'{}'", name) : cat("'{}' has the type {}, which", name, variable_name);
    if (shared.type && shared.type != type) conflict(where, subject, *shared.type);
    if (!shared.allowed.empty() && !contains(shared.allowed, type))
        refuse(where,
               cat("{} must be one of {}, not {}", subject, join(shared.allowed, ", ", type_name), type_name(type)));
    shared.type = type;
    for (auto& entry : kernel.variables)
        if (entry.second.type_variable == variable_name) entry.second.type = type;
    if (is_unsigned(type)) mark_wrapping(kernel);
}

void infer_types(Kernel& kernel, Type iname_type) {
    for (const auto& [name, shared] : kernel.type_variables)
        if (!shared.type)
            Refusal(shared.where, cat("the type variable '{}' has no type", name))
                .help(cat("give it one, as in --type {}=f32", name))
                .raise();
    for (auto& [name, variable] : kernel.variables)
        if (variable.argument().fixed_value && !variable.type) variable.type = variable.argument().fixed_value->type;
    if (kernel.unscheduled) {
        take_reference_types(kernel, iname_type);
        pin_stand_ins(kernel, iname_type);
    }
    const NameSet written = kernel.written_variables();
    NameSet inferred;
    for (auto& [name, variable] : kernel.variables) {
        if (variable.type) continue;
        if (variable.argument().is_index) variable.type = Type::I32;
        if (!variable.type && !written.contains(name)) refuse_untyped(kernel, variable);
        if (!variable.type) inferred.insert(name);
    }

    // A variable's type is the join of all that is stored in it. One that has only been given literals so far adapts
    // to the next type that it meets. Joins only widen, so this ends.
    const Typer typer(kernel, iname_type);
    std::map<std::string, Typer::Typed> known;
    const auto store = [&](Variable& variable, Typer::Typed value) {
        if (variable.role == Variable::Role::Accumulator) value = {value.expr, widened(value.type)};
        const auto [entry, is_new] = known.try_emplace(variable.name, value);
        Typer::Typed& so_far = entry->second;
        const Type before = so_far.type;
        const bool adapted = so_far.adapts;
        so_far.type = adapted != value.adapts ? Typer::common_type(so_far, value) : join_types(before, value.type);
        so_far.adapts = adapted && value.adapts;
        variable.type = so_far.type;
        return is_new || so_far.type != before || so_far.adapts != adapted;
    };
    // In `total = total + x`, a total that started from a literal stands for that literal.
    const auto with_literals = [&](const Expr& value, const std::string& target) {
        const auto found = known.find(target);
        if (found == known.end() || !found->second.adapts) return value;
        const Expr literal = adapting_zero(found->second.type);
        return rewrite(inline_rules(value), [&](const Expr& node) {
            return node->op == Op::Element && node->name == target ? literal : node;
        });
    };
    for (bool changed = true; changed;) {
        changed = false;
        for (const auto& instruction : kernel.instructions) {
            AnalysisBudget::check();
            for (std::size_t i = 0; i < instruction.values.size(); ++i) {
                const std::string& target = instruction.targets[i]->name;
                if (!inferred.contains(target)) continue;
                if (!all_of(variables_read(instruction),
                            [&](const std::string& name) { return kernel.variable(name).type.has_value(); }))
                    continue;
                Typer::Typed value = typer.type(with_literals(instruction.values[i], target));
                if (instruction.step().combiner && instruction.kind == Instruction::Kind::Update)
                    value = {value.expr, typer.tuple_types(*instruction.step().combiner, instruction.values)[i]};
                changed |= store(kernel.variables.at(target), value);
            }
        }
    }
    for (const auto& name : kernel.arguments)
        if (!kernel.variable(name).type) refuse_untyped(kernel, kernel.variable(name));
    for (const auto& name : inferred)
        if (!kernel.variable(name).type) refuse_untyped(kernel, kernel.variable(name));
    check_complex_values(kernel, typer);
    if (!kernel.unscheduled)
        for (const auto& instruction : kernel.instructions) check_bit_casts(instruction, typer);
    if (kernel.unscheduled) narrow_tiles_of_literals(kernel, iname_type);
    for (const auto& [name, variable] : kernel.variables)
        if (variable.expected_type && variable.type && variable.type != variable.expected_type)
            refuse(variable.where, cat("the values of '{}' are {}, and holding them as {} could change the result",
                                       name, type_name(*variable.type), type_name(*variable.expected_type)));
}

}  // namespace polyc::ir
