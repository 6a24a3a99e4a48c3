#pragma once

// Contractions whose factors the kernel has in a type of the tensor cores.

#include "autoschedule/mapping.h"

namespace polyc::autoschedule {

/// Whether the target's tensor cores take factors of a type that has 8 or 16 bits.
bool is_narrow_factor(const std::optional<Type>& type, const Target& target);
/// Whether it adds a term to a sum, whatever the data say.
bool is_plain_sum(const Instruction& update);
/// The parts of a split loop, but the outermost.
Inames inner_parts(const Draft& draft, const std::string& loop);

/// A quick test, which most kernels fail.
bool may_use_tensor_cores(const ir::Kernel& kernel, const Target& target);

/// Takes forever unless the instructions are such sums and their neighbours, in the `independent` loops.
Mapping as_tensor_product(const Analysis& analysis, Span span, const Inames& host, const Inames& independent);

/// `members` are the launch's instructions, with the loops that the mapping names.
void write_tensor_product(Draft& draft, const std::vector<ir::Instruction>& members, const Mapping& mapping);

}  // namespace polyc::autoschedule
