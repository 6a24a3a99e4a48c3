#pragma once

// From a schedule's lines to the transforms.

#include "ir/kernel.h"

namespace polyc::transforms {

/// Refuses a call of a transform that does not exist.
void require_transform(const ir::Expr& call);

/// Applies a Call whose arguments are literals.
void apply_call(ir::Kernel& kernel, const ir::Expr& call);

}  // namespace polyc::transforms
