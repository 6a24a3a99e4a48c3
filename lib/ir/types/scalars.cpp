#include "ir/types/scalars.h"

#include <cmath>

#include "ir/types/complex.h"
#include "support/scalar_types.h"

namespace polyc::ir {

Expr to_literal(const Scalar& value) {
    if (const auto* real = std::get_if<double>(&value)) return make({.op = Op::Float, .real = *real});
    if (const auto* flag = std::get_if<bool>(&value)) return boolean(*flag);
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return integer(*whole);
    const Expr literal = integer(static_cast<std::int64_t>(std::get<std::uint64_t>(value)));
    return literal->integer < 0 ? with_type(literal, Type::U64) : literal;
}

Expr adapting_zero(Type type) {
    return is_complex(type) ? complex_literal(0, 0) : make({.op = is_float(type) ? Op::Float : Op::Integer});
}

Type natural_type(const Expr& literal) {
    if (is_complex_literal(literal)) return literal->type.value_or(Type::C128);
    if (literal->op != Op::Integer) return literal->op == Op::Float ? Type::F64 : Type::Bool;
    return literal->type.value_or(fits(literal->integer, Type::I32) ? Type::I32 : Type::I64);
}

Expr literal_of_type(const Expr& literal, Type type, const std::string& name) {
    if (is_complex_literal(literal)) {
        if (!is_complex(type)) refuse({}, cat("'{}' is {}, which cannot hold a complex number", name, type_name(type)));
        return complex_literal(literal->args[0]->real, literal->args[1]->real, type);
    }
    if (is_complex(type)) return complex_literal(literal_of_type(literal, part_of(type), name)->real, 0, type);
    if (is_float(type)) {
        const double value = literal->op == Op::Float ? literal->real
                             : is_huge(literal) ? static_cast<double>(static_cast<std::uint64_t>(literal->integer))
                                                : static_cast<double>(literal->integer);
        return make({.op = Op::Float, .real = round_to(value, type), .type = type});
    }
    constexpr double exact_integers = 0x1p53;
    const bool is_whole = literal->op != Op::Float ||
                          (literal->real == std::floor(literal->real) && std::fabs(literal->real) <= exact_integers);
    const std::int64_t value =
        literal->op == Op::Float && is_whole ? static_cast<std::int64_t>(literal->real) : literal->integer;
    if (literal->op == Op::Float && literal->real != std::floor(literal->real))
        refuse({}, cat("'{}' must be an integer, not {}", name, to_string(literal)));
    if (!is_whole || (is_huge(literal) ? type != Type::U64 : !fits(value, type)))
        refuse({}, cat("'{}' is {}, which cannot hold {}", name, type_name(type), to_string(literal)));
    return with_type(type == Type::Bool ? boolean(value != 0) : integer(value), type);
}

}  // namespace polyc::ir
