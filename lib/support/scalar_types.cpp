#include "support/scalar_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace polyc {
namespace {

struct TypeFacts {
    std::string_view name;
    std::string_view numpy_name;
    std::size_t size;
};

// In the order of `Type`.
constexpr std::array<TypeFacts, 13> type_facts = {{{"bool", "bool_", 1},
                                                   {"i8", "int8", 1},
                                                   {"i16", "int16", 2},
                                                   {"i32", "int32", 4},
                                                   {"i64", "int64", 8},
                                                   {"u8", "uint8", 1},
                                                   {"u16", "uint16", 2},
                                                   {"u32", "uint32", 4},
                                                   {"u64", "uint64", 8},
                                                   {"f16", "float16", 2},
                                                   {"bf16", "bfloat16", 2},
                                                   {"f32", "float32", 4},
                                                   {"f64", "float64", 8}}};

struct HalfFormat {
    int fraction_bits;
    int bias;
    int infinity() const { return (2 * bias + 1) << fraction_bits; }
};

HalfFormat format_of(Type type) {
    return type == Type::F16 ? HalfFormat{10, 15} : HalfFormat{7, 127};
}

}  // namespace

std::string_view type_name(Type type) {
    return type_facts.at(static_cast<std::size_t>(type)).name;
}

std::size_t size_of(Type type) {
    return type_facts.at(static_cast<std::size_t>(type)).size;
}

std::optional<Type> parse_type(std::string_view name) {
    // NumPy's `float` and `int` are left out: they have 64 bits, which a reader of CUDA would not expect.
    if (name == "half") return Type::F16;
    if (name == "single") return Type::F32;
    if (name == "double") return Type::F64;
    for (std::size_t i = 0; i < type_facts.size(); ++i)
        if (name == type_facts[i].name || name == type_facts[i].numpy_name) return static_cast<Type>(i);
    return std::nullopt;
}

std::vector<std::string> all_type_names() {
    std::vector<std::string> names;
    for (const auto& facts : type_facts)
        names.insert(names.end(), {std::string(facts.name), std::string(facts.numpy_name)});
    return names;
}

std::int64_t lowest_integer(Type type) {
    if (is_unsigned(type) || type == Type::Bool) return 0;
    return -highest_integer(type) - 1;
}

std::int64_t highest_integer(Type type) {
    if (type == Type::Bool) return 1;
    return static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - 8 * size_of(type) + (is_unsigned(type) ? 0 : 1)));
}

bool fits(std::int64_t value, Type integer_type) {
    return value >= lowest_integer(integer_type) &&
           (integer_type == Type::U64 || value <= highest_integer(integer_type));
}

std::int64_t wrap(std::int64_t value, Type integer_type) {
    if (integer_type == Type::Bool) return value != 0 ? 1 : 0;
    const auto spare = 64 - 8 * size_of(integer_type);
    const auto high = static_cast<std::uint64_t>(value) << spare;
    return is_unsigned(integer_type) ? static_cast<std::int64_t>(high >> spare)
                                     : static_cast<std::int64_t>(high) >> spare;
}

std::uint16_t to_half_bits(double value, Type half_type) {
    if (std::isnan(value)) return 0x7fff;
    const auto format = format_of(half_type);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const double magnitude = std::fabs(value);
    if (magnitude >= std::ldexp(2.0, format.bias)) return static_cast<std::uint16_t>(sign | format.infinity());
    const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
    // The significand has its leading one, so a carry out of it raises the exponent, up to infinity.
    const int significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent)));
    return static_cast<std::uint16_t>(sign | (((exponent + format.bias - 1) << format.fraction_bits) + significand));
}

float from_half_bits(std::uint16_t bits, Type half_type) {
    const auto format = format_of(half_type);
    const int magnitude = bits & 0x7fff;
    const int exponent = magnitude >> format.fraction_bits;
    const int significand =
        (magnitude & ((1 << format.fraction_bits) - 1)) | (exponent > 0 ? 1 << format.fraction_bits : 0);
    float value =
        std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - format.bias - format.fraction_bits);
    if (magnitude == format.infinity()) value = std::numeric_limits<float>::infinity();
    if (magnitude > format.infinity()) value = std::numeric_limits<float>::quiet_NaN();
    return (bits & 0x8000) != 0 ? -value : value;
}

double round_to(double value, Type float_type) {
    if (is_half(float_type)) return from_half_bits(to_half_bits(value, float_type), float_type);
    return float_type == Type::F32 ? static_cast<float>(value) : value;
}

}  // namespace polyc
