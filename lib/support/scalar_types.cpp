#include "support/scalar_types.h"

#include <polyc/polyc_c.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "support/diagnostics.h"

namespace polyc {
namespace {

constexpr std::string_view half_includes = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n";

// NumPy's `float` and `int` are no aliases: they have 64 bits, which a reader of CUDA would not expect.
// clang-format off
constexpr auto type_table = std::to_array<TypeFacts>({
    {.type = Type::Bool, .kind = TypeKind::Bool, .bits = 8, .computed_in = Type::I32,
     .name = "bool", .numpy = "bool", .alias = "bool_", .cuda = "bool", .c = "bool", .host = "bool",
     .npy = "b1", .safetensors = "BOOL", .dlpack = 6, .c_api = POLYC_BOOL},
    {.type = Type::I8, .kind = TypeKind::Signed, .bits = 8, .computed_in = Type::I32,
     .name = "i8", .numpy = "int8", .cuda = "signed char", .c = "int8_t", .host = "int8_t",
     .npy = "i1", .safetensors = "I8", .dlpack = 0, .c_api = POLYC_I8},
    {.type = Type::I16, .kind = TypeKind::Signed, .bits = 16, .computed_in = Type::I32,
     .name = "i16", .numpy = "int16", .cuda = "short", .c = "int16_t", .host = "int16_t",
     .npy = "i2", .safetensors = "I16", .dlpack = 0, .c_api = POLYC_I16},
    {.type = Type::I32, .kind = TypeKind::Signed, .bits = 32, .computed_in = Type::I32,
     .name = "i32", .numpy = "int32", .cuda = "int", .c = "int32_t", .host = "int32_t",
     .npy = "i4", .safetensors = "I32", .dlpack = 0, .c_api = POLYC_I32},
    {.type = Type::I64, .kind = TypeKind::Signed, .bits = 64, .computed_in = Type::I64,
     .name = "i64", .numpy = "int64", .cuda = "long long", .c = "int64_t", .host = "int64_t",
     .npy = "i8", .safetensors = "I64", .dlpack = 0, .c_api = POLYC_I64},
    {.type = Type::U8, .kind = TypeKind::Unsigned, .bits = 8, .computed_in = Type::I32,
     .name = "u8", .numpy = "uint8", .cuda = "unsigned char", .c = "uint8_t", .host = "uint8_t",
     .npy = "u1", .safetensors = "U8", .dlpack = 1, .c_api = POLYC_U8},
    {.type = Type::U16, .kind = TypeKind::Unsigned, .bits = 16, .computed_in = Type::I32,
     .name = "u16", .numpy = "uint16", .cuda = "unsigned short", .c = "uint16_t", .host = "uint16_t",
     .npy = "u2", .safetensors = "U16", .dlpack = 1, .c_api = POLYC_U16},
    {.type = Type::U32, .kind = TypeKind::Unsigned, .bits = 32, .computed_in = Type::U32,
     .name = "u32", .numpy = "uint32", .cuda = "unsigned", .c = "uint32_t", .host = "uint32_t",
     .npy = "u4", .safetensors = "U32", .dlpack = 1, .c_api = POLYC_U32},
    {.type = Type::U64, .kind = TypeKind::Unsigned, .bits = 64, .computed_in = Type::U64,
     .name = "u64", .numpy = "uint64", .cuda = "unsigned long long", .c = "uint64_t", .host = "uint64_t",
     .npy = "u8", .safetensors = "U64", .dlpack = 1, .c_api = POLYC_U64},
    {.type = Type::F16, .kind = TypeKind::Float, .bits = 16, .computed_in = Type::F32, .format = {5, 10},
     .name = "f16", .numpy = "float16", .alias = "half", .cuda = "polyc::f16", .c = "f16", .host = "struct __half",
     .host_conversion = {half_includes, "__float2half_rn({})", "__half_raw({}).x"},
     .npy = "f2", .safetensors = "F16", .dlpack = 2, .c_api = POLYC_F16},
    {.type = Type::BF16, .kind = TypeKind::Float, .bits = 16, .computed_in = Type::F32, .format = {8, 7},
     .name = "bf16", .numpy = "bfloat16", .cuda = "polyc::bf16", .c = "bf16", .host = "struct __nv_bfloat16",
     .host_conversion = {half_includes, "__float2bfloat16_rn({})", "__nv_bfloat16_raw({}).x"},
     .npy = "V2", .safetensors = "BF16", .dlpack = 4, .c_api = POLYC_BF16},
    {.type = Type::F32, .kind = TypeKind::Float, .bits = 32, .computed_in = Type::F32, .format = {8, 23},
     .name = "f32", .numpy = "float32", .alias = "single", .cuda = "float", .c = "float", .host = "float",
     .npy = "f4", .safetensors = "F32", .dlpack = 2, .c_api = POLYC_F32},
    {.type = Type::F64, .kind = TypeKind::Float, .bits = 64, .computed_in = Type::F64, .format = {11, 52},
     .name = "f64", .numpy = "float64", .alias = "double", .cuda = "double", .c = "double", .host = "double",
     .npy = "f8", .safetensors = "F64", .dlpack = 2, .c_api = POLYC_F64},
    {.type = Type::F8E4M3, .kind = TypeKind::Float, .bits = 8, .computed_in = Type::F32,
     .format = {.exponent_bits = 4, .fraction_bits = 3, .has_infinities = false, .overflow = Overflow::Saturates},
     .name = "f8e4m3", .numpy = "float8_e4m3fn", .cuda = "polyc::f8e4m3", .c = "f8e4m3", .host = "struct __nv_fp8_e4m3",
     .host_conversion = {"#include <cuda_fp8.h>\n", "__nv_fp8_e4m3({})", "{}.__x"},
     .npy = "V1", .safetensors = "F8_E4M3", .dlpack = 10, .c_api = POLYC_F8E4M3},
    {.type = Type::F8E5M2, .kind = TypeKind::Float, .bits = 8, .computed_in = Type::F32,
     .format = {.exponent_bits = 5, .fraction_bits = 2, .overflow = Overflow::Saturates},
     .name = "f8e5m2", .numpy = "float8_e5m2", .cuda = "polyc::f8e5m2", .c = "f8e5m2", .host = "struct __nv_fp8_e5m2",
     .host_conversion = {"#include <cuda_fp8.h>\n", "__nv_fp8_e5m2({})", "{}.__x"},
     .npy = "V1", .safetensors = "F8_E5M2", .dlpack = 12, .c_api = POLYC_F8E5M2},
    {.type = Type::C64, .kind = TypeKind::Complex, .bits = 32, .components = 2, .computed_in = Type::C64,
     .format = {8, 23}, .name = "c64", .numpy = "complex64", .cuda = "polyc::c64", .c = "c64", .host = "float2",
     .npy = "c8", .safetensors = "C64", .dlpack = 5, .c_api = POLYC_C64},
    {.type = Type::C128, .kind = TypeKind::Complex, .bits = 64, .components = 2, .computed_in = Type::C128,
     .format = {11, 52}, .name = "c128", .numpy = "complex128", .cuda = "polyc::c128", .c = "c128", .host = "double2",
     .npy = "c16", .dlpack = 5, .c_api = POLYC_C128},
});
// clang-format on

/// Each type's row, whatever their order, since a warm call has no time to search.
constexpr auto rows_by_type = [] {
    std::array<const TypeFacts*, type_table.size()> rows = {};
    for (const TypeFacts& facts : type_table) rows.at(static_cast<std::size_t>(facts.type)) = &facts;
    return rows;
}();

int bias_of(const FloatFormat& format) {
    return (1 << (format.exponent_bits - 1)) - 1;
}

/// Without its sign.
int nan_bits(const FloatFormat& narrow) {
    return (1 << (narrow.exponent_bits + narrow.fraction_bits)) - 1;
}

/// Those of the largest finite value. The next are those of infinity, or else of NaN.
int highest_bits(const FloatFormat& narrow) {
    return nan_bits(narrow) - (narrow.has_infinities ? 1 << narrow.fraction_bits : 1);
}

}  // namespace

std::span<const TypeFacts> all_types() {
    return type_table;
}

const TypeFacts& facts_of(Type type) {
    return *rows_by_type.at(static_cast<std::size_t>(type));
}

std::string_view type_name(Type type) {
    return facts_of(type).name;
}

std::size_t size_of(Type type) {
    const TypeFacts& facts = facts_of(type);
    return static_cast<std::size_t>(facts.bits / 8) * facts.components;
}

std::optional<Type> parse_type(std::string_view name) {
    for (const TypeFacts& facts : type_table)
        if (name == facts.name || name == facts.numpy || (name == facts.alias && !name.empty())) return facts.type;
    return std::nullopt;
}

std::vector<std::string> all_type_names() {
    std::vector<std::string> names;
    for (const TypeFacts& facts : type_table)
        names.insert(names.end(), {std::string(facts.name), std::string(facts.numpy)});
    return names;
}

std::int64_t widest_cell_bytes() {
    std::size_t widest = 0;
    for (const TypeFacts& facts : type_table) widest = std::max(widest, size_of(facts.type));
    return static_cast<std::int64_t>(widest);
}

Type known_type(const std::optional<Type>& type) {
    if (!type) fail_internal("a type is needed before it is known");
    return *type;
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

double highest_float(Type float_type) {
    const FloatFormat& format = facts_of(float_type).format;
    return format.has_infinities ? std::ldexp(2 - last_place(float_type), bias_of(format))
                                 : std::ldexp(2 - 2 * last_place(float_type), bias_of(format) + 1);
}

double last_place(Type float_type) {
    return std::ldexp(1.0, -facts_of(float_type).format.fraction_bits);
}

std::uint16_t to_narrow_bits(double value, Type narrow_float) {
    const FloatFormat& format = facts_of(narrow_float).format;
    if (std::isnan(value)) return static_cast<std::uint16_t>(nan_bits(format));
    const int bias = bias_of(format);
    const double magnitude = std::min(std::fabs(value), 2 * highest_float(narrow_float));
    const int exponent = std::max(std::ilogb(magnitude), 1 - bias);
    // The significand has its leading one, so a carry out of it raises the exponent.
    const int significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent)));
    const int bits = std::min(((exponent + bias - 1) << format.fraction_bits) + significand,
                              highest_bits(format) + (format.overflow == Overflow::Saturates ? 0 : 1));
    return static_cast<std::uint16_t>(std::signbit(value) ? bits + nan_bits(format) + 1 : bits);
}

float from_narrow_bits(std::uint16_t bits, Type narrow_float) {
    const FloatFormat& format = facts_of(narrow_float).format;
    const int magnitude = bits & nan_bits(format);
    const int exponent = magnitude >> format.fraction_bits;
    const int significand =
        (magnitude & ((1 << format.fraction_bits) - 1)) | (exponent > 0 ? 1 << format.fraction_bits : 0);
    float value =
        std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias_of(format) - format.fraction_bits);
    if (magnitude > highest_bits(format))
        value = format.has_infinities && magnitude == highest_bits(format) + 1
                    ? std::numeric_limits<float>::infinity()
                    : std::numeric_limits<float>::quiet_NaN();
    return bits == magnitude ? value : -value;
}

double round_to(double value, Type float_type) {
    if (is_narrow_float(float_type)) return from_narrow_bits(to_narrow_bits(value, float_type), float_type);
    return float_type == Type::F32 ? static_cast<float>(value) : value;
}

}  // namespace polyc
