#include "parse/constants.h"

#include <cmath>
#include <limits>

#include "ir/exact.h"
#include "ir/types/complex.h"

namespace polyc::parse {
namespace {

/// Holds every i64 and every u64.
using Wide = __int128;

constexpr Wide lowest = std::numeric_limits<std::int64_t>::min();
constexpr Wide highest_signed = std::numeric_limits<std::int64_t>::max();
constexpr Wide highest = std::numeric_limits<std::uint64_t>::max();
constexpr Wide too_large = highest + 1;

Wide wide_value(const Expr& literal) {
    return is_huge(literal) ? Wide{static_cast<std::uint64_t>(literal->integer)} : Wide{literal->integer};
}

Wide magnitude(Wide value) {
    return value < 0 ? -value : value;
}

Wide product(Wide a, Wide b) {
    return a != 0 && magnitude(b) > highest / magnitude(a) ? too_large : a * b;
}

Wide power(Wide base, Wide exponent) {
    // Past 64, only the parity of the exponent can matter.
    Wide result = 1;
    for (Wide left = std::min(exponent, 64 + exponent % 2); left > 0; --left) result = product(result, base);
    return result;
}

std::optional<Wide> fold_integers(Op op, Wide a, Wide b) {
    if ((op == Op::FloorDivide || op == Op::Modulo) && b == 0) refuse({}, "division by zero");
    if ((op == Op::ShiftLeft || op == Op::ShiftRight) && b < 0) refuse({}, "a shift count cannot be negative");
    switch (op) {
        case Op::Negate: return -a;
        case Op::BitNot: return ~a;
        case Op::Add: return a + b;
        case Op::Subtract: return a - b;
        case Op::Multiply: return product(a, b);
        case Op::FloorDivide: return ir::exact_quotient(a, b);
        case Op::Modulo: return a - ir::exact_quotient(a, b) * b;
        case Op::Power: return power(a, b);
        case Op::ShiftLeft: return product(a, power(2, b));
        case Op::ShiftRight: return a >> std::min<Wide>(b, 64);
        case Op::BitAnd: return a & b;
        case Op::BitOr: return a | b;
        case Op::BitXor: return a ^ b;
        default: return std::nullopt;
    }
}

std::optional<double> fold_floats(Op op, double a, double b) {
    switch (op) {
        case Op::Negate: return -a;
        case Op::Add: return a + b;
        case Op::Subtract: return a - b;
        case Op::Multiply: return a * b;
        case Op::Divide: return a / b;
        case Op::Power: return std::pow(a, b);
        default: return std::nullopt;
    }
}

bool is_number(const Expr& expr) {
    return is_huge(expr) || ((expr->op == Op::Integer || expr->op == Op::Float) && !expr->type);
}

double as_float(const Expr& number) {
    return number->op == Op::Float ? number->real : static_cast<double>(wide_value(number));
}

/// Only what it takes to spell a complex number, as in `(1 - 2j) / 4`, which acts on each part by itself.
Expr fold_complex(const Expr& node) {
    const auto& args = node->args;
    const Op op = node->op;
    const auto is_constant = [](const Expr& arg) {
        return is_number(arg) || (is_complex_literal(arg) && !arg->type && all_of(arg->args, is_number));
    };
    const bool scales = (op == Op::Multiply && any_of(args, is_number)) || (op == Op::Divide && is_number(args.back()));
    if (!all_of(args, is_constant) || (!scales && op != Op::Negate && op != Op::Add && op != Op::Subtract)) return node;
    const auto folded = [&](std::size_t part) {
        const auto of = [&](const Expr& arg) {
            return !is_number(arg) ? arg->args[part]->real : part == 0 || scales ? as_float(arg) : 0;
        };
        return fold_floats(op, of(args.front()), of(args.back())).value_or(0);
    };
    return ir::complex_literal(folded(0), folded(1), std::nullopt, node->where);
}

}  // namespace

Expr fold_constants(const Expr& node) {
    const auto& args = node->args;
    if (is_made_of_parts(node) && all_of(args, is_number))
        return ir::complex_literal(as_float(args[0]), as_float(args[1]), std::nullopt, node->where);
    if (any_of(args, ir::is_complex_literal)) return fold_complex(node);
    if (node->op < Op::Negate || node->op > Op::BitXor || node->op == Op::Not || !all_of(args, is_number)) return node;
    const bool is_fraction = node->op == Op::Power && wide_value(args[1]) < 0;
    if (is_fraction || any_of(args, [](const Expr& arg) { return arg->op == Op::Float; })) {
        const auto value = fold_floats(node->op, as_float(args.front()), as_float(args.back()));
        return value ? ir::make({.op = Op::Float, .real = *value, .where = node->where}) : node;
    }
    const auto value = located_at(
        node->where, [&] { return fold_integers(node->op, wide_value(args.front()), wide_value(args.back())); });
    if (!value) return node;
    if (*value < lowest || *value > highest) {
        // Arithmetic on a u64 wraps, which hashes rely on.
        if (any_of(args, ir::is_huge)) return node;
        refuse(node->where, "this integer does not fit in 64 bits");
    }
    const Expr literal = ir::integer(static_cast<std::int64_t>(*value), node->where);
    return *value > highest_signed ? with_type(literal, Type::U64) : literal;
}

}  // namespace polyc::parse
