#pragma once

#include <polyc/types.h>

#include <cstdint>

namespace polyc {

inline bool is_float(Type type) {
    return type == Type::F16 || type == Type::BF16 || type == Type::F32 || type == Type::F64;
}
inline bool is_half(Type type) {
    return type == Type::F16 || type == Type::BF16;
}
inline bool is_unsigned(Type type) {
    return type == Type::U8 || type == Type::U16 || type == Type::U32 || type == Type::U64;
}
inline bool is_integer(Type type) {
    return !is_float(type) && type != Type::Bool;
}

std::vector<std::string> all_type_names();

/// The ends of an integer type's range. The highest `u64` comes as its bit pattern, -1.
std::int64_t lowest_integer(Type type);
std::int64_t highest_integer(Type type);
bool fits(std::int64_t value, Type integer_type);
/// Keeps the low bits that the type has, and extends them by its sign.
std::int64_t wrap(std::int64_t value, Type integer_type);

/// Rounds once, to nearest even, and gives the bits of the `f16` or `bf16`.
std::uint16_t to_half_bits(double value, Type half_type);
float from_half_bits(std::uint16_t bits, Type half_type);
/// The nearest value that a floating-point type holds.
double round_to(double value, Type float_type);

}  // namespace polyc
