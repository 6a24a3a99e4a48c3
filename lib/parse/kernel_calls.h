#pragma once

// Calls of one kernel in another: `[i]: y[row, i] = f([i]: x[row, i], alpha)`. Each is inlined where it stands.

#include "parse/reductions.h"

namespace polyc::parse {

/// Those of the statements' values that can only be calls of kernels, or that name one of `kernels`.
std::vector<Name> called_kernels(const KernelSyntax& syntax, const NameSet& kernels);

/// Appends the callee's instructions to the kernel, in the loops and under the conditions of `call`, and then a Nop
/// with the id of `call`. The targets of `call` may be slices.
void append_call(const ir::Instruction& call, const ir::Kernel& callee, ir::Kernel& kernel, DomainTree& domains,
                 const UserLoops& loops, NameSet& used_ids);

}  // namespace polyc::parse
