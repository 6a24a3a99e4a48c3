#pragma once

// All that polyc knows of each scalar type. The table is in scalar_types.cpp.

#include <polyc/types.h>

#include <cstdint>
#include <span>

namespace polyc {

enum class TypeKind { Bool, Signed, Unsigned, Float, Complex };

/// What a format has beyond its largest number.
enum class Overflow {
    ToInfinity,  ///< As IEEE 754 has it.
    Saturates,   ///< A conversion stops at the largest number, whether or not the format has infinities.
};

struct FloatFormat {
    int exponent_bits = 0;
    int fraction_bits = 0;
    /// If not, the highest exponent holds numbers too, and only the highest bits of all are NaN.
    bool has_infinities = true;
    Overflow overflow = Overflow::ToInfinity;
};

/// How a launcher's host code makes a narrow float of a `float`. The texts are formats of one argument.
struct HostConversion {
    std::string_view includes;
    std::string_view from_float;
    std::string_view to_bits;
};

struct TypeFacts {
    Type type;
    TypeKind kind;
    /// Of one component.
    int bits;
    int components = 1;
    /// What arithmetic converts it to first.
    Type computed_in;
    FloatFormat format;

    std::string_view name;
    /// PyTorch, CuPy and JAX use it too.
    std::string_view numpy;
    /// One more name that the language takes, if any.
    std::string_view alias;
    std::string_view cuda;
    std::string_view c;
    /// In a launcher's host code.
    std::string_view host;
    HostConversion host_conversion;
    /// In a .npy file, where V stands for raw bytes.
    std::string_view npy;
    std::string_view safetensors;
    /// Its DLDataTypeCode.
    int dlpack;
    /// Its polyc_type.
    int c_api;
};

std::span<const TypeFacts> all_types();
const TypeFacts& facts_of(Type type);

/// The type that has this value in a column of the table, as in `find_type(&TypeFacts::npy, "f4")`.
template <class Column, class Value>
std::optional<Type> find_type(Column TypeFacts::*column, const Value& value) {
    for (const TypeFacts& facts : all_types())
        if (facts.*column == value) return facts.type;
    return std::nullopt;
}

inline bool is_float(Type type) {
    return facts_of(type).kind == TypeKind::Float;
}
/// A float that is only stored, and computed with in a wider type.
inline bool is_narrow_float(Type type) {
    return is_float(type) && facts_of(type).computed_in != type;
}
inline bool is_complex(Type type) {
    return facts_of(type).kind == TypeKind::Complex;
}
/// Whether arithmetic in it rounds.
inline bool is_inexact(Type type) {
    return is_float(type) || is_complex(type);
}
/// That of a complex number's two parts. Any other type is its own.
inline Type part_of(Type type) {
    return type == Type::C64 ? Type::F32 : type == Type::C128 ? Type::F64 : type;
}
/// `part` is f32 or f64.
inline Type complex_of(Type part) {
    return part == Type::F32 ? Type::C64 : Type::C128;
}
inline bool is_unsigned(Type type) {
    return facts_of(type).kind == TypeKind::Unsigned;
}
inline bool is_integer(Type type) {
    return is_unsigned(type) || facts_of(type).kind == TypeKind::Signed;
}

std::vector<std::string> all_type_names();
/// The size of the largest type.
std::int64_t widest_cell_bytes();

/// A type that must be known by now. If it is not, that is an internal error.
Type known_type(const std::optional<Type>& type);

// The rules for what has no type of its own.

/// A size, a loop's bound or an integer literal that nothing gives a type, and index arithmetic where it is a value.
constexpr Type plain_integer = Type::I32;
/// A float literal that has met no other type.
constexpr Type plain_float = Type::F64;
/// Index arithmetic, where it is done exactly.
constexpr Type exact_index = Type::I64;

/// The ends of an integer type's range. The highest `u64` comes as its bit pattern, -1.
std::int64_t lowest_integer(Type type);
std::int64_t highest_integer(Type type);
bool fits(std::int64_t value, Type integer_type);
/// Keeps the low bits that the type has, and extends them by its sign.
std::int64_t wrap(std::int64_t value, Type integer_type);

/// The largest finite value.
double highest_float(Type float_type);
/// The distance from 1 to the next value.
double last_place(Type float_type);
/// Rounds once, to nearest even, and gives the bits.
std::uint16_t to_narrow_bits(double value, Type narrow_float);
float from_narrow_bits(std::uint16_t bits, Type narrow_float);
/// The nearest value that a floating-point type holds.
double round_to(double value, Type float_type);

}  // namespace polyc
