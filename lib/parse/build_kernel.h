#pragma once

#include "parse/syntax.h"

namespace polyc::parse {

/// Applies the language's rules: which loops each instruction is in and how they nest, what it waits for, and which
/// arguments the kernel has. The instructions are not yet in order, and have no stamps.
ir::Kernel build_kernel(const KernelSyntax& syntax, const Callees& callees);

}  // namespace polyc::parse
