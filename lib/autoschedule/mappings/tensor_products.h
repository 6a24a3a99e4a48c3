#pragma once

// Contractions whose factors the kernel has in a type of the tensor cores.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

/// Whether the target's tensor cores take factors of a type that has 8 or 16 bits.
bool is_narrow_factor(const std::optional<Type>& type, const Target& target);
/// Whether it adds a term to a sum, whatever the data say.
bool is_plain_sum(const Instruction& update);
/// The parts of a split loop, but the outermost.
Inames inner_parts(const Draft& draft, const std::string& loop);

/// Of each convolution of narrow factors: the sizes of its filters, and those of an image, but not the length of a
/// signal. As constants they leave the copies of its tiles few guards and addresses, and so room for more blocks.
NameSet sizes_of_convolutions(const ir::Kernel& kernel);

/// A quick test, which most kernels fail.
bool may_use_tensor_cores(const ir::Kernel& kernel, const Target& target);

}  // namespace polyc::autoschedule
