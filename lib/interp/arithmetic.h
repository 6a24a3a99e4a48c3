#pragma once

// The language's operations on single values.

#include "ir/exact.h"

namespace polyc::interp {

/// An integer or a truth value is held sign- or zero-extended in `integer`, and a float exactly in `real`.
/// A float that no arithmetic has touched also has its bits in `integer`, so that a copy of a NaN is exact.
struct Value {
    std::int64_t integer = 0;
    double real = 0;
    double imaginary = 0;  ///< Of a complex number.
};

/// That of a literal which has a type.
Value value_of(const ir::Expr& literal);
ir::Expr literal_of(Value value, Type type);

Value convert(Value value, Type from, Type to);
Value from_bits(std::uint64_t bits, Type type);
/// Those beyond the size of the type have no meaning.
std::uint64_t to_bits(Value value, Type type);
Value bit_cast(Value value, Type from, Type to);
Value load(const void* data, std::int64_t offset, Type type);
void store(void* data, std::int64_t offset, Type type, Value value);

/// `type` is that of the first operand. A unary operator ignores the second.
Value apply(ir::Op op, Type type, Value a, Value b);

/// The same for index arithmetic, where a comparison gives 1 or 0.
ir::Exact apply_exactly(ir::Op op, ir::Exact a, ir::Exact b);
Value convert_index(ir::Exact index, Type to);

using MathFunction = double (*)(double, double, double);
/// One of the language's functions of floats.
MathFunction math_function(const std::string& name);

}  // namespace polyc::interp
