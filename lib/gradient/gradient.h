#pragma once

// Reverse-mode differentiation. docs/gradients.md says what comes out, and gradient/steps.h how.

#include "ir/kernel.h"

namespace polyc::autodiff {

/// The .knl text of the kernel that computes the gradients. Of a schedule, only the types that it gives matter.
std::string differentiate(const ir::Kernel& kernel);

}  // namespace polyc::autodiff
