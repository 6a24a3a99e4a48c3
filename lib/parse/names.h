#pragma once

#include "parse/syntax.h"

namespace polyc::parse {

/// Enters every name of a kernel into `kernel`, inferring the arguments that are not declared, and returns the syntax
/// with its expressions resolved: scalars as Elements, and calls as rule uses, casts, reductions or functions.
KernelSyntax resolve_names(KernelSyntax syntax, ir::Kernel& kernel, const Callees& callees);

/// Whether it is the name of a function or a reduction of the language.
bool is_built_in(const std::string& name);

/// An expression in a transform's argument, in which `parameters` replace their names. It may use no rule, no reduction
/// and no name that the kernel lacks.
ir::Expr resolve_expression(const std::string& text, const ir::Kernel& kernel, const ir::Substitution& parameters);

}  // namespace polyc::parse
