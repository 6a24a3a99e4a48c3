#pragma once

#include "parse/syntax.h"

namespace polyc::parse {

/// Enters every name of a kernel into `kernel`, inferring the arguments that are not declared, and returns the syntax
/// with its expressions resolved: scalars as Elements, and calls as rule uses, casts, reductions or functions.
KernelSyntax resolve_names(KernelSyntax syntax, ir::Kernel& kernel);

}  // namespace polyc::parse
