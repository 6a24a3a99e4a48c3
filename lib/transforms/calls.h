#pragma once

// From a schedule's lines to the transforms.

#include "ir/kernel.h"

namespace polyc::transforms {

/// Each transform's name, and its parameters as Python would list them, between spaces.
std::map<std::string, std::string_view> signatures();

/// Refuses a call of a transform that does not exist.
void require_transform(const ir::Expr& call);

/// Applies a Call whose arguments are literals.
void apply_call(ir::Kernel& kernel, const ir::Expr& call);

}  // namespace polyc::transforms
