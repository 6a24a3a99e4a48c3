#include "interp/arithmetic.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "interp/complex_arithmetic.h"
#include "ir/types/complex.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::interp {
namespace {

static_assert(std::endian::native == std::endian::little, "a value's low bytes must come first");

std::int64_t value_bytes(Type type) {
    return facts_of(type).bits / 8;
}

template <class T>
bool compare(Op op, T a, T b) {
    switch (op) {
        case Op::Less: return a < b;
        case Op::LessEqual: return a <= b;
        case Op::Greater: return a > b;
        case Op::GreaterEqual: return a >= b;
        case Op::Equal: return a == b;
        default: return a != b;
    }
}

template <class T>
T apply_to_floats(Op op, T a, T b) {
    const auto remainder = [&] {
        const T rest = std::fmod(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    };
    switch (op) {
        case Op::Negate: return -a;
        case Op::Add: return a + b;
        case Op::Subtract: return a - b;
        case Op::Multiply: return a * b;
        case Op::Divide: return a / b;
        case Op::FloorDivide: return b == 0 ? a / b : std::rint((a - remainder()) / b);
        case Op::Modulo: return remainder();
        case Op::Power: return std::pow(a, b);
        case Op::Minimum: return std::fmin(a, b);
        case Op::Maximum: return std::fmax(a, b);
        default: fail_internal("an operator has no meaning for floats");
    }
}

double round_to_tf32(double value) {
    if (std::isnan(value)) return value;
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(value)) + 0x1000U) & ~0x1fffU);
}

std::uint64_t power(std::uint64_t base, std::uint64_t exponent) {
    std::uint64_t result = 1;
    for (; exponent != 0; exponent >>= 1U, base *= base)
        if ((exponent & 1U) != 0) result *= base;
    return result;
}

/// Modulo 2**64. The caller wraps the result to its type.
std::uint64_t apply_to_integers(Op op, Type type, std::int64_t a, std::int64_t b) {
    const auto x = static_cast<std::uint64_t>(a);
    const auto y = static_cast<std::uint64_t>(b);
    const bool has_sign = !is_unsigned(type);
    const bool shifts_out = y >= 8 * size_of(type);
    if ((op == Op::FloorDivide || op == Op::Modulo) && b == 0) refuse({}, "division by zero");
    switch (op) {
        case Op::Negate: return -x;
        case Op::Not: return a == 0 ? 1 : 0;
        case Op::BitNot: return ~x;
        case Op::Add: return x + y;
        case Op::Subtract: return x - y;
        case Op::Multiply: return x * y;
        case Op::FloorDivide: return !has_sign ? x / y : b == -1 ? -x : floor_divide(a, b);
        case Op::Modulo: return has_sign ? floor_modulo(a, b) : x % y;
        case Op::Power: return has_sign && b < 0 && a != 1 && a != -1 ? 0 : power(x, y);
        case Op::Minimum: return has_sign ? std::min(a, b) : std::min(x, y);
        case Op::Maximum: return has_sign ? std::max(a, b) : std::max(x, y);
        case Op::ShiftLeft: return shifts_out ? 0 : x << y;
        case Op::ShiftRight: return has_sign ? a >> (shifts_out ? 63 : b) : shifts_out ? 0 : x >> y;
        case Op::BitAnd: return x & y;
        case Op::BitOr: return x | y;
        case Op::BitXor: return x ^ y;
        default: fail_internal("an operator has no meaning for integers");
    }
}

}  // namespace

Value value_of(const ir::Expr& literal) {
    if (is_complex_literal(literal)) return {.real = literal->args[0]->real, .imaginary = literal->args[1]->real};
    return {literal->integer, literal->real};
}

ir::Expr literal_of(Value value, Type type) {
    if (is_complex(type)) return ir::complex_literal(value.real, value.imaginary, type);
    const Op op = is_float(type) ? Op::Float : is_integer(type) ? Op::Integer : Op::Boolean;
    return ir::make({.op = op, .integer = value.integer, .real = value.real, .type = type});
}

Value convert(Value value, Type from, Type to) {
    if (is_complex(to))
        return {.real = round_to(value.real, part_of(to)), .imaginary = round_to(value.imaginary, part_of(to))};
    if (is_float(from) && is_float(to)) return {.real = round_to(value.real, to)};
    if (!is_float(from) && !is_float(to)) return {wrap(value.integer, to)};
    if (is_float(to)) {
        const auto as_float = [&](auto whole) {
            return to == Type::F32 ? static_cast<float>(whole) : round_to(static_cast<double>(whole), to);
        };
        return {.real =
                    from == Type::U64 ? as_float(static_cast<std::uint64_t>(value.integer)) : as_float(value.integer)};
    }
    if (to == Type::Bool) return {value.real != 0 ? 1 : 0};
    // The language leaves a value that does not fit open. This keeps the conversion defined in C++.
    constexpr double range = 0x1p63;
    if (to == Type::U64 && value.real >= range && value.real < 2 * range)
        return {static_cast<std::int64_t>(static_cast<std::uint64_t>(value.real))};
    return {value.real >= -range && value.real < range ? wrap(static_cast<std::int64_t>(value.real), to) : 0};
}

Value from_bits(std::uint64_t bits, Type type) {
    const auto integer = static_cast<std::int64_t>(bits);
    if (type == Type::F32) return {integer, std::bit_cast<float>(static_cast<std::uint32_t>(bits))};
    if (type == Type::F64) return {integer, std::bit_cast<double>(bits)};
    if (is_narrow_float(type)) return {integer, from_narrow_bits(static_cast<std::uint16_t>(bits), type)};
    return {wrap(integer, type)};
}

std::uint64_t to_bits(Value value, Type type) {
    if (!is_float(type) || (value.integer != 0 && !std::isfinite(value.real))) return value.integer;
    if (type == Type::F32) return std::bit_cast<std::uint32_t>(static_cast<float>(value.real));
    return type == Type::F64 ? std::bit_cast<std::uint64_t>(value.real) : to_narrow_bits(value.real, type);
}

Value bit_cast(Value value, Type from, Type to) {
    return from_bits(to_bits(value, from) & ~std::uint64_t{0} >> (64 - 8 * value_bytes(from)), to);
}

Value load(const void* data, std::int64_t offset, Type type) {
    if (is_complex(type))
        return {.real = load(data, 2 * offset, part_of(type)).real,
                .imaginary = load(data, 2 * offset + 1, part_of(type)).real};
    const std::int64_t bytes = value_bytes(type);
    std::uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(data) + offset * bytes, bytes);
    return from_bits(bits, type);
}

void store(void* data, std::int64_t offset, Type type, Value value) {
    if (is_complex(type)) {
        store(data, 2 * offset, part_of(type), {.real = value.real});
        return store(data, 2 * offset + 1, part_of(type), {.real = value.imaginary});
    }
    const std::int64_t bytes = value_bytes(type);
    const std::uint64_t bits = to_bits(value, type);
    std::memcpy(static_cast<char*>(data) + offset * bytes, &bits, bytes);
}

Value apply(Op op, Type type, Value a, Value b) {
    if (is_complex(type)) return apply_to_complex(op, type, a, b);
    if (is_comparison(op)) {
        const bool holds = is_float(type)      ? compare(op, a.real, b.real)
                           : type == Type::U64 ? compare<std::uint64_t>(op, a.integer, b.integer)
                                               : compare(op, a.integer, b.integer);
        return {holds ? 1 : 0};
    }
    if (type == Type::F32) return {.real = apply_to_floats(op, static_cast<float>(a.real), static_cast<float>(b.real))};
    if (type == Type::F64) return {.real = apply_to_floats(op, a.real, b.real)};
    return {wrap(static_cast<std::int64_t>(apply_to_integers(op, type, a.integer, b.integer)), type)};
}

ir::Exact apply_exactly(Op op, ir::Exact a, ir::Exact b) {
    if (is_comparison(op)) return compare(op, a, b) ? 1 : 0;
    if ((op == Op::FloorDivide || op == Op::Modulo) && b == 0) refuse({}, "division by zero");
    // A product of several indices can pass even 128 bits, and must stay defined in C++.
    const auto x = static_cast<__uint128_t>(a);
    const auto y = static_cast<__uint128_t>(b);
    switch (op) {
        case Op::Negate: return static_cast<ir::Exact>(-x);
        case Op::Add: return static_cast<ir::Exact>(x + y);
        case Op::Subtract: return static_cast<ir::Exact>(x - y);
        case Op::Multiply: return static_cast<ir::Exact>(x * y);
        case Op::FloorDivide: return b == -1 ? static_cast<ir::Exact>(-x) : ir::exact_quotient(a, b);
        case Op::Modulo: return b == -1 ? 0 : a - b * ir::exact_quotient(a, b);
        case Op::Minimum: return std::min(a, b);
        case Op::Maximum: return std::max(a, b);
        case Op::ShiftLeft: return static_cast<ir::Exact>(x << y);
        case Op::ShiftRight: return a >> b;
        case Op::BitAnd: return a & b;
        default: fail_internal("an operator has no meaning for indices");
    }
}

Value convert_index(ir::Exact index, Type to) {
    const auto low_bits = static_cast<std::int64_t>(index);
    if (!is_float(to) || low_bits == index) return convert({low_bits}, Type::I64, to);
    return {.real = to == Type::F32 ? static_cast<float>(index) : round_to(static_cast<double>(index), to)};
}

MathFunction math_function(const std::string& name) {
#define POLYC_UNARY(function)                                                          \
    {                                                                                  \
#function, [](double x, double, double) -> double { return std::function(x); } \
    }
#define POLYC_BINARY(function)                                                              \
    {                                                                                       \
#function, [](double x, double y, double) -> double { return std::function(x, y); } \
    }
    // clang-format off
    static const std::map<std::string, MathFunction> functions = {
        POLYC_UNARY(abs), POLYC_UNARY(fabs), POLYC_UNARY(sin), POLYC_UNARY(cos), POLYC_UNARY(tan), POLYC_UNARY(asin),
        POLYC_UNARY(acos), POLYC_UNARY(atan), POLYC_UNARY(sinh), POLYC_UNARY(cosh), POLYC_UNARY(tanh), POLYC_UNARY(asinh),
        POLYC_UNARY(acosh), POLYC_UNARY(atanh), POLYC_UNARY(exp), POLYC_UNARY(exp2), POLYC_UNARY(expm1), POLYC_UNARY(log),
        POLYC_UNARY(log2), POLYC_UNARY(log10), POLYC_UNARY(log1p), POLYC_UNARY(sqrt), POLYC_UNARY(cbrt), POLYC_UNARY(erf),
        POLYC_UNARY(erfc), POLYC_UNARY(tgamma), POLYC_UNARY(lgamma), POLYC_UNARY(floor), POLYC_UNARY(ceil),
        POLYC_UNARY(trunc), POLYC_UNARY(rint), POLYC_UNARY(round), POLYC_UNARY(isnan), POLYC_UNARY(isinf),
        POLYC_BINARY(atan2), POLYC_BINARY(fmin), POLYC_BINARY(fmax), POLYC_BINARY(fmod), POLYC_BINARY(hypot),
        POLYC_BINARY(copysign),
        {"fast_exp", [](double x, double, double) { return std::exp(x); }},
        {"tf32", [](double x, double, double) { return round_to_tf32(x); }},
        {"rsqrt", [](double x, double, double) { return 1 / std::sqrt(x); }},
        {"ldexp", [](double x, double y, double) { return std::ldexp(x, static_cast<int>(y)); }},
        {"fma", [](double x, double y, double z) { return std::fma(x, y, z); }},
    };
    // clang-format on
#undef POLYC_UNARY
#undef POLYC_BINARY
    return functions.at(name);
}

}  // namespace polyc::interp
