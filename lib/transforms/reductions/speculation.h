#pragma once

// Work that is done where the kernel does not ask for it, and whose result is then dropped.

#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {

/// Whether some data could make an operation fail.
bool may_fault(const ir::Expr& node);

/// Whether a value with no rules can be computed at all of these points, and at any time.
bool is_harmless(const ir::Kernel& kernel, const ir::Expr& value, const Set& points);

/// Whether a reduction skips its terms where a condition discards its result, and could take them in any case.
bool can_speculate(const ir::Kernel& kernel, const std::string& accumulator);

}  // namespace polyc::transforms
