#include "import/lowering/arithmetic.h"

#include <utility>

#include "import/passes/polynomials.h"
#include "import/types.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/typing.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::import {
namespace {

using ir::integer;

/// Indices that wrap only once a parameter is beyond this are worth an assumption.
constexpr std::int64_t huge_size = std::int64_t{1} << 26;
/// Sets have no room for 64 bits and some to spare, and no memory has room for this many cells.
constexpr std::int64_t largest_size = std::int64_t{1} << 48;
/// Substitution can double an index with each statement.
constexpr std::uint32_t largest_index = 400;

Expr fits_in(const Expr& index, Type type) {
    const std::int64_t highest = size_of(type) == 8 ? largest_size << 14 : highest_integer(type);
    return make(Op::And, {make(Op::GreaterEqual, {index, integer(is_unsigned(type) ? 0 : -highest - 1)}),
                          make(Op::LessEqual, {index, integer(highest)})});
}

bool holds_all_of(Type wide, Type narrow) {
    if (wide == narrow || narrow == Type::Bool) return true;
    if (is_float(wide) || is_float(narrow)) return wide == Type::F64 && size_of(narrow) < 8;
    return size_of(wide) > size_of(narrow) && (is_unsigned(narrow) || !is_unsigned(wide));
}

Value with_index(Value value, const Expr& index, const std::vector<Value>& sources) {
    value.index = index->size > largest_index ? nullptr : index;
    for (const auto& source : sources)
        for (const auto& condition : source.provided) add_once(value.provided, condition);
    return value;
}

/// As an operand of what is not modular, such as a division.
Value unwrapped(Value value) {
    if (!value.index) return value;
    value.provided = Arithmetic::conditions_of(value);
    if (!all_of(value.provided, ir::is_affine_condition)) value.index = nullptr;
    return value;
}

Expr function_call(const std::string& name, std::vector<Expr> arguments = {}) {
    return ir::make({.op = Op::Call, .name = name, .args = std::move(arguments)});
}

Op operator_named(std::string_view symbol) {
    for (int code = static_cast<int>(Op::Add); code <= static_cast<int>(Op::NotEqual); ++code)
        if (operator_symbol(static_cast<Op>(code)) == symbol) return static_cast<Op>(code);
    fail_internal(cat("C has no operator '{}'", symbol));
}

}  // namespace

Value integer_value(std::int64_t number, Type type) {
    const Expr literal = converted_literal(integer(number), type);
    return {literal, type, literal->type == Type::U64 ? nullptr : literal};
}

Value with_index_of(const Value& source, Value value) {
    append(value.provided, source.provided);
    return value;
}

void Arithmetic::enter(const std::string& iname) {
    known = known & program_.points_of(iname);
    loops = loops & program_.points_of(iname);
}

void Arithmetic::limit_parameter(const std::string& name) {
    const Type type = program_.variables.at(name).type;
    const std::int64_t highest = size_of(type) == 8 ? largest_size : highest_integer(type);
    limits_ = limits_ & between(is_unsigned(type) ? 0 : -highest - 1, Affine::name(name), highest);
}

bool Arithmetic::proves(const Expr& condition) const {
    return (known & program_.context & limits_ & ir::may_be(condition, false)).is_empty();
}

Expr Arithmetic::decided(const Expr& condition) const {
    for (const bool holds : {true, false})
        if (!known.is_plainly_true() && (known & ir::may_be(condition, !holds)).is_empty()) return ir::boolean(holds);
    return condition;
}

bool Arithmetic::require(const Expr& condition, const Set& points) {
    const Set possible = program_.context & limits_;
    const Set failing = program_.onto_parameters(points & possible & ir::may_be(condition, false));
    if (failing.is_empty()) return true;
    if (program_.onto_parameters(points & possible).implies(failing)) return false;
    // Each alternative costs every later analysis, and those for loops with no turns admit only idle calls.
    const Set exact = (Set() - failing).given(possible);
    const bool has_many = exact.pieces().size() > 2;
    program_.assume(has_many ? (Set() - failing.given(program_.onto_parameters(loops & possible))).given(possible)
                             : exact);
    return true;
}

std::vector<Expr> Arithmetic::conditions_of(const Value& value) {
    std::vector<Expr> conditions = value.provided;
    if (is_unsigned(value.type)) conditions.push_back(fits_in(value.index, value.type));
    return conditions;
}

Expr Arithmetic::exact_index(const Value& value, bool insists) {
    if (!value.index) return nullptr;
    for (const auto& condition : conditions_of(value)) {
        // Only a polynomial gets here with such a condition. As an offset that wrapped, it would be out of bounds.
        if (!ir::is_affine_condition(condition) || proves(condition)) continue;
        if (insists && condition->op == Op::Greater && require(condition, known)) continue;
        Set failing = known & program_.context & limits_ & ir::may_be(condition, false);
        for (const auto& name : failing.names())
            if (program_.is_parameter(name)) failing = failing & between(-huge_size, Affine::name(name), huge_size);
        if (!failing.is_empty() || !require(condition, known)) return nullptr;
    }
    return value.index;
}

Expr Arithmetic::settled(const Value& value) const {
    const Expr literal = converted_literal(value.expr, value.type);
    return literal ? literal : as_type(program_, value.expr, value.type);
}

/// .knl does arithmetic on inames and parameters exactly in subscripts and conditions, unless it is under a cast.
Expr Arithmetic::wrapping(const Value& value) const {
    const Expr expr = settled(value);
    const bool is_exact = !expr->args.empty() && !has_node(expr, Op::Element) && !has_node(expr, Op::Cast);
    return is_exact && is_unsigned(value.type) ? cast(expr, value.type) : expr;
}

Expr Arithmetic::subscript(const Value& value) {
    // An offset of 64 bits wraps as an address does.
    Value offset = value;
    if (value.type == Type::U64) offset.type = Type::I64;
    // In a loop up to `n / 2`, the sign of `n` is no longer in doubt.
    if (const Expr index = exact_index(offset, true))
        return rewrite(index, [&](const Expr& node) {
            if (node->op != Op::Select) return node;
            return proves(node->args[0]) ? node->args[1] : proves(negation(node->args[0])) ? node->args[2] : node;
        });
    return holds_all_of(value.type, type_of(program_, value.expr)) && has_node(value.expr, Op::Element)
               ? value.expr
               : wrapping(value);
}

Expr Arithmetic::condition(const Value& value) {
    for (const Expr& expr : {value.index, value.expr}) {
        if (!expr) continue;
        if (expr->op == Op::Select && is_integer(expr->args[1], 1) && is_integer(expr->args[2], 0))
            return expr->args[0];
        if (expr == value.expr && type_of(program_, expr) == Type::Bool) return expr;
    }
    if (value.type == Type::Bool) return settled(value);
    const Value test = compare(Op::NotEqual, value, convert(integer_value(0), value.type));
    return test.expr->op == Op::Integer ? ir::boolean(test.expr->integer != 0) : condition(test);
}

Value Arithmetic::truth(const Expr& condition) {
    if (!ir::is_affine_condition(condition)) return {condition};
    if (const auto constant = ir::evaluate(condition, {})) return integer_value(*constant);
    const Expr number = make(Op::Select, {condition, integer(1), integer(0)});
    return {number, Type::I32, number};
}

Value Arithmetic::convert(const Value& value, Type type) const {
    if (type == value.type) return value;
    const bool is_direct = holds_all_of(value.type, type_of(program_, value.expr));
    Value result{is_direct ? value.expr : settled(value), type};
    if (const Expr literal = converted_literal(result.expr, type))
        return is_float(type) ? Value{literal, type} : integer_value(literal->integer, type);
    if (!value.index || is_float(type)) return result;
    if (type == Type::Bool && !(value.index->op == Op::Select && ir::range_of(value.index, {}).within(0, 1)))
        return result;
    result = with_index(result, value.index, {value});
    if (size_of(type) > size_of(value.type)) {
        result.provided = conditions_of(value);
    } else if (is_integer(type) && !is_unsigned(type)) {
        result.provided.push_back(fits_in(value.index, type));
    }
    if (size_of(type) < 4 && !ir::is_affine(value.index)) result.index = nullptr;
    return result;
}

Value Arithmetic::apply(const Expr& operation, const std::vector<Value>& operands, Type type) const {
    std::vector<Expr> args = mapped(operands, [&](const auto& operand) { return convert(operand, type).expr; });
    return {computed_in(program_, with_args(operation, std::move(args)), type), type};
}

Value Arithmetic::unary(std::string_view op, const Value& operand) {
    if (op == "!") {
        const Expr test = condition(operand);
        return truth(test->op == Op::NotEqual ? make(Op::Equal, test->args) : negation(test));
    }
    if (op == "-" && operand.expr->op == Op::Float) {
        return {with(operand.expr, &ir::Node::real, -operand.expr->real), operand.type};
    }
    Value result = apply(ir::make(op == "-" ? Op::Negate : Op::BitNot, {}), {operand}, operand.type);
    if (!operand.index) return result;
    return with_index(result, integer(op == "-" ? 0 : -1) - operand.index, {operand});
}

Value Arithmetic::compare(Op op, const Value& a, const Value& b) {
    // In .knl, arithmetic on a u64 is exact only if it is a size.
    const auto may_wrap = [&](const std::string& name) {
        return program_.is_parameter(name) && program_.variables.at(name).type == Type::U64 && !known.involves(name);
    };
    const auto is_exact = [&](const Expr& index) {
        return index && ir::is_affine(index) && (index->op == Op::Variable || !any_of(variables_in(index), may_wrap));
    };
    const auto with_sizes = [&](Value value) {
        if (value.index && !is_unsigned(value.type)) value.index = program_.with_sizes(value.index);
        return value;
    };
    if (a.index && b.index && is_exact(with_sizes(a).index) && is_exact(with_sizes(b).index)) {
        const Expr left = exact_index(unwrapped(with_sizes(a)));
        const Expr right = left ? exact_index(unwrapped(with_sizes(b))) : nullptr;
        if (right) return truth(make(op, {ir::simplify(left), ir::simplify(right)}));
    }
    if (is_unsigned(a.type)) return {computed_in(program_, make(op, {wrapping(a), wrapping(b)}), a.type)};
    return {computed_in(program_, make(op, {a.expr, b.expr}), a.type)};
}

bool Arithmetic::is_natural(const Expr& index) const {
    if (ir::is_affine(index)) return proves(make(Op::GreaterEqual, {index, integer(0)}));
    const bool keeps_sign =
        index->op == Op::Add || index->op == Op::Multiply || index->op == Op::FloorDivide || index->op == Op::Modulo;
    return keeps_sign && all_of(index->args, [&](const Expr& arg) { return is_natural(arg); });
}

Expr Arithmetic::size_for(const Expr& division, const std::string& like, Type type) {
    // The launch works it out even where C would not come to it.
    const Expr is_undefined = make(Op::Equal, {division->args[1], integer(0)});
    const bool needs_guard = depth_ > 0 && !(program_.context & ir::may_be(is_undefined, true)).is_empty();
    return program_.add_size(like, needs_guard ? make(Op::Select, {is_undefined, integer(0), division}) : division,
                             type);
}

Value Arithmetic::named(Value value, const std::string& name) {
    const auto own = value.index ? program_.variables.find(value.index->name) : program_.variables.end();
    if (is_unsigned(value.type) && own != program_.variables.end() && own->second.formula && own->second.label.empty())
        own->second.label = base_name(name);
    if (!value.index || !value.provided.empty() || is_unsigned(value.type) ||
        !program_.has_only_parameters(value.index))
        return value;
    ir::Substitution nameless;
    for (const auto& used : variables_in(value.index))
        if (const Variable& size = program_.variables.at(used); size.formula && size.label.empty())
            nameless[used] = size.formula;
    if (nameless.empty() || !ir::to_affine(value.index)) return value;
    if (value.index->op != Op::Variable)
        value.index = program_.add_size(name, substitute(value.index, nameless), value.type);
    Variable& size = program_.variables.at(value.index->name);
    if (size.label.empty()) size.label = base_name(name);
    value.expr = value.index;
    return value;
}

/// Gives a quotient or a remainder its index, if it has one.
Value Arithmetic::with_quotient(const Value& result, Op op, const Value& a, const Value& b) {
    Value divisor = unwrapped(b);
    if (!a.index || !divisor.index || is_integer(divisor.index, 0)) return result;
    const Value dividend = unwrapped(a);
    if (dividend.index && program_.has_only_parameters(a.index) && program_.has_only_parameters(b.index) &&
        !ir::is_affine(make(op, {a.index, b.index}))) {
        const Expr division = is_unsigned(a.type)
                                  ? make(op, {a.index, b.index})
                                  : function_call(op == Op::Modulo ? "c_mod" : "c_div", {a.index, b.index});
        const Type type = a.type == Type::I32 ? Type::I32 : Type::I64;
        return with_index(result, size_for(division, op == Op::Modulo ? "remainder" : "quotient", type),
                          {dividend, divisor});
    }
    if (program_.has_only_parameters(divisor.index) && has_node(divisor.index, Op::Select))
        divisor.index = program_.add_size("divisor", divisor.index, Type::I64);
    const Expr is_positive = program_.with_sizes(make(Op::Greater, {divisor.index, integer(0)}));
    if (divisor.index->op != Op::Integer && program_.has_only_parameters(divisor.index) && !proves(is_positive))
        divisor.provided.push_back(is_positive);
    // The index only counts where what it is provided with holds.
    const Set around = known;
    for (const Value* side : {&a, &std::as_const(divisor)})
        for (const auto& condition : side->provided) known = known & ir::may_be(condition, true);
    const bool rounds_alike =
        is_unsigned(a.type) || (is_natural(a.index) && (proves(is_positive) || is_natural(divisor.index)));
    // The counter of a loop over `rows * columns` comes apart again.
    Expr part;
    for (const auto& [quotient, remainder] :
         rounds_alike && !ir::is_affine(a.index) ? divisions(a.index, divisor.index) : std::vector<Division>())
        if (!part && proves(is_within(remainder, divisor.index)) && is_natural(quotient))
            part = op == Op::Modulo ? remainder : quotient;
    known = around;
    if (part) return with_index(result, part, {a, divisor});
    if (!dividend.index) return result;
    const Expr down = make(op, {dividend.index, divisor.index});
    if (rounds_alike) return with_index(result, down, {dividend, divisor});
    if (!ir::is_affine(down) || divisor.index->op != Op::Integer || divisor.index->integer < 0) return result;
    const Expr up = make(Op::Negate, {make(op, {ir::simplify(integer(0) - dividend.index), divisor.index})});
    return with_index(result, make(Op::Select, {make(Op::GreaterEqual, {dividend.index, integer(0)}), down, up}),
                      {dividend, divisor});
}

/// C rounds toward zero and .knl down, which agree where neither operand is negative.
Value Arithmetic::divide(Op op, const Value& a, const Value& b) {
    const auto has_no_sign = [&](const Value& value) {
        const Type stored = type_of(program_, value.expr);
        if (is_unsigned(value.type) || (is_unsigned(stored) && size_of(stored) < size_of(value.type))) return true;
        return value.index && all_of(value.provided, [&](const Expr& condition) { return proves(condition); }) &&
               is_natural(value.index);
    };
    const bool rounds_alike = has_no_sign(a) && has_no_sign(b);
    const Expr operation = rounds_alike ? ir::make(op, {}) : function_call(op == Op::Modulo ? "c_mod" : "c_div");
    return with_quotient(apply(operation, {a, b}, a.type), op, a, b);
}

Value Arithmetic::shift(Op op, const Value& a, const Value& count) const {
    Expr expr = make(op, {a.expr, settled(count)});
    if (type_of(program_, expr) != a.type) expr = make(op, {cast(a.expr, a.type), expr->args[1]});
    Value result{expr, a.type};
    const Value operand = op == Op::ShiftLeft ? a : unwrapped(a);
    if (!operand.index || count.expr->op != Op::Integer || count.expr->integer < 0 || count.expr->integer > 30)
        return result;
    const Expr factor = integer(std::int64_t{1} << count.expr->integer);
    return with_index(result, make(op == Op::ShiftLeft ? Op::Multiply : Op::FloorDivide, {operand.index, factor}),
                      {operand});
}

Value Arithmetic::binary(std::string_view symbol, const Value& a, const Value& b) {
    const Op op = operator_named(symbol);
    if (is_comparison(op)) return compare(op, a, b);
    if (op == Op::ShiftLeft || op == Op::ShiftRight) return shift(op, a, b);
    if (is_float(a.type)) return apply(ir::make(op, {}), {a, b}, a.type);
    if (op == Op::Divide || op == Op::Modulo) return divide(op == Op::Divide ? Op::FloorDivide : op, a, b);
    if ((op == Op::Add || op == Op::Subtract) && is_integer(b.expr, 0)) return a;
    Value result = apply(ir::make(op, {}), {a, b}, a.type);
    if (op == Op::BitXor && a.index && b.index && is_integer(b.index, 1) && ir::is_affine(a.index))
        return with_index(result, a.index + integer(1) - integer(2) * make(Op::Modulo, {a.index, integer(2)}), {a});
    if (!a.index || !b.index || op == Op::BitOr || op == Op::BitXor) return result;
    // Hashes multiply by numbers that no index does.
    const auto is_large = [](const Value& value) {
        return value.index->op == Op::Integer && !fits(value.index->integer, Type::I32);
    };
    if (is_large(a) || is_large(b)) return result;
    if (op != Op::BitAnd) return with_index(result, make(op, {a.index, b.index}), {a, b});
    if (b.index->op != Op::Integer || !is_power_of_two(b.index->integer + 1) || !ir::is_affine(a.index)) return result;
    return with_index(result, make(Op::Modulo, {a.index, integer(b.index->integer + 1)}), {a});
}

Value Arithmetic::select(const Expr& condition, const Value& a, const Value& b) const {
    if (condition->op == Op::Boolean) return condition->integer != 0 ? a : b;
    const Expr choice = make(Op::Select, {condition, a.expr, b.expr});
    // Integers that are narrow on both sides would stay narrow.
    Value result{size_of(a.type) < 4 ? make(Op::Select, {condition, settled(a), settled(b)})
                                     : computed_in(program_, choice, a.type, 1),
                 a.type};
    if (is_float(a.type)) return result;
    if (const Expr extreme = as_extreme(condition, result.expr->args[1], result.expr->args[2]))
        result.expr = computed_in(program_, extreme, a.type);
    if (!a.index || !b.index || (!same(a.index, b.index) && !ir::is_affine_condition(condition))) return result;
    const Expr extreme = as_extreme(condition, ir::simplify(a.index), ir::simplify(b.index));
    const Expr index = same(a.index, b.index) ? a.index
                       : extreme              ? extreme
                                              : make(Op::Select, {condition, a.index, b.index});
    return with_index(result, index, {a, b});
}

std::optional<Value> Arithmetic::call(std::string name, std::vector<Value> arguments, Type result) {
    if (name.starts_with("__builtin_")) name.erase(0, std::string_view("__builtin_").size());
    const auto is = [&](std::string_view names, std::size_t arity) {
        return arguments.size() == arity && contains(split(names, ' '), name);
    };
    if (is("expect", 2)) return convert(arguments[0], result);
    if (is("min max", 2)) {
        const bool is_min = name == "min";
        const Expr takes_second = condition(compare(Op::Less, arguments[is_min ? 1 : 0], arguments[is_min ? 0 : 1]));
        return select(takes_second, arguments[1], arguments[0]);
    }
    if (is("abs labs llabs", 1) && is_integer(result)) {
        const Value& operand = arguments[0];
        Value size = apply(function_call("abs"), arguments, result);
        if (!operand.index || !ir::is_affine(operand.index)) return size;
        return with_index(size, make(Op::Maximum, {operand.index, ir::simplify(integer(0) - operand.index)}),
                          arguments);
    }
    if (is("isnan isinf isinf_sign isfinite signbit", 1)) {
        const Expr x = settled(arguments[0]);
        const Expr sign = function_call("copysign", {ir::make({.op = Op::Float, .real = 1}), x});
        const Expr infinite = function_call("isinf", {x});
        if (name == "signbit") return Value{make(Op::Less, {sign, integer(0)}), result};
        if (name == "isinf_sign") return Value{make(Op::Select, {infinite, cast(sign, result), integer(0)}), result};
        if (name != "isfinite") return Value{function_call(name, {x}), result};
        return Value{negation(make(Op::Or, {function_call("isnan", {x}), infinite})), result};
    }
    if (name != "erf" && name.ends_with('f')) name.pop_back();
    if (is("lround llround lrint llrint", 1)) {
        const Expr whole = function_call(name.ends_with("round") ? "round" : "rint", {settled(arguments[0])});
        return Value{cast(whole, result), result};
    }
    if (!is_float(result)) return std::nullopt;
    if (is("pow", 2)) return apply(ir::make(Op::Power, {}), arguments, result);
    if (name == "nearbyint") name = "rint";
    if (ir::function_arity(name) != arguments.size()) return std::nullopt;
    return apply(function_call(name), arguments, result);
}

}  // namespace polyc::import
