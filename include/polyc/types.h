#pragma once

#include <polyc/export.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace polyc {

/// The type of a scalar or of an array's elements.
enum class Type { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2, C64, C128 };

/// The short name, such as "f32".
POLYC_API std::string_view type_name(Type type);
/// Takes short names and NumPy's ("float32").
POLYC_API std::optional<Type> parse_type(std::string_view name);
/// In bytes.
POLYC_API std::size_t size_of(Type type);

enum class Memory { Host, Device };

/// A view of an array that the caller owns.
struct Tensor {
    void* data = nullptr;
    Type type = Type::F32;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t>
        strides;  ///< In elements. Empty means dense and in C order, as all but `strided` arguments must be.
    Memory memory = Memory::Device;
    bool read_only = false;  ///< If so, it is refused as an output.
};

/// The value of a scalar argument. It is converted to the argument's type, and refused if it does not fit.
using Scalar = std::variant<std::int64_t, std::uint64_t, double, bool>;
using Argument = std::variant<Tensor, std::int64_t, std::uint64_t, double, bool>;
using Arguments = std::map<std::string, Argument>;

/// The argument for a complex scalar, which is a tensor with no axes in host memory. `number` is a std::complex of
/// `float` or `double`, or is laid out like one, and must last until the call returns.
template <class Complex>
Tensor complex_scalar(const Complex& number) {
    static_assert(!std::is_arithmetic_v<Complex> && (sizeof(Complex) == 8 || sizeof(Complex) == 16));
    return {const_cast<Complex*>(&number), sizeof(Complex) == 8 ? Type::C64 : Type::C128, {}, {}, Memory::Host, true};
}

/// Maps arguments or type variables to names of types: `{{"a", "f32"}, {"T", "bf16"}}`.
using TypeNames = std::map<std::string, std::string>;

}  // namespace polyc
