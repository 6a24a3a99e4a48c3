#pragma once

// The language's operations on complex numbers.

#include "interp/arithmetic.h"

namespace polyc::interp {

Value apply_to_complex(ir::Op op, Type type, Value a, Value b);

/// In double precision. A result that is real or a truth value is in `real` or in `integer`.
using ComplexFunction = Value (*)(Value);
ComplexFunction complex_function(const std::string& name);

}  // namespace polyc::interp
