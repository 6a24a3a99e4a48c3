#pragma once

#include "ir/kernel.h"

namespace polyc::transforms {

/// Outside this set, a value with no rules is -inf by a condition on the loops, as `x if j <= i else -inf` is.
Set unmasked(const ir::Kernel& kernel, const ir::Expr& value);

}  // namespace polyc::transforms
