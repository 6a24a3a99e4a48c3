#pragma once

// The parameters of a kernel are those of its scalar arguments that are integers which sets can speak of.

#include "parse/names/expressions.h"

namespace polyc::parse {

/// Decides which they are, gives the `size` lines their formulas, and makes parameters Variables in all of the syntax,
/// whose statements are resolved already.
void find_parameters(KernelSyntax& syntax, ir::Kernel& kernel, Scope& scope, ExpressionResolver& expressions);

/// With a Variable for each Element that reads one of the kernel's parameters.
Expr with_parameters_as_variables(const Expr& expr, const ir::Kernel& kernel);

}  // namespace polyc::parse
