#pragma once

// What a variant assumes of how rows are aligned. Variants are made for such classes and not for sizes, so there are
// few.

#include "ir/index_math.h"
#include "ir/kernel.h"

namespace polyc::driver {

/// If not, its code is the same however its arrays are aligned.
bool depends_on_alignment(const ir::Kernel& kernel);

/// For a kernel that a schedule's calls are still to be applied to: the number of cells that a row's length must be a
/// multiple of, if that is to be worth a variant of its own. Nothing if no length is.
std::optional<std::int64_t> least_useful_divisor(const ir::Kernel& kernel, const std::vector<ir::Expr>& calls);

/// For each size that is part of a stride, the power of two that divides it, as far as a vector could care.
ir::Values stride_divisors(const ir::Kernel& kernel, const ir::Values& sizes, std::int64_t least_useful);

}  // namespace polyc::driver
