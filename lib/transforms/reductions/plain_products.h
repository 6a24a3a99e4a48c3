#pragma once

// The tensor cores add up products of two factors of one narrow type. A kernel may say the same in other ways.

#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {

/// Whether `expose_products` would change a reduction of a kernel whose variables all have types.
bool hides_product(const ir::Kernel& typed, const std::string& accumulator);

}  // namespace polyc::transforms
