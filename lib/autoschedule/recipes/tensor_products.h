#pragma once

// Contractions whose factors the kernel has in a type of the tensor cores.

#include "autoschedule/mapping.h"

namespace polyc::autoschedule {

/// A quick test, which most kernels fail.
bool may_use_tensor_cores(const ir::Kernel& kernel, const Target& target);

/// Takes forever unless the instructions are such sums and their neighbours, in the `independent` loops.
Mapping as_tensor_product(const Analysis& analysis, Span span, const Inames& host, const Inames& independent);

/// `members` are the launch's instructions, with the loops that the mapping names.
void write_tensor_product(Draft& draft, const std::vector<ir::Instruction>& members, const Mapping& mapping);

}  // namespace polyc::autoschedule
