#pragma once

// Kernels that are made of other kernels: by calls, or by fusion.

#include "parse/syntax.h"
#include "transforms/instructions/fusion.h"

namespace polyc::driver {

using KernelPointer = std::shared_ptr<const ir::Kernel>;

/// One kernel of a file, with the others that it calls or fuses.
KernelPointer link_in_file(const parse::FileSyntax& file, const std::string& name);

/// A kernel on its own. If it calls others, it only holds its text until `merge`.
KernelPointer link_alone(parse::KernelSyntax syntax);

/// The first of the kernels that calls others and that none calls, with its callees inlined once it has them all.
KernelPointer merge(const transforms::Kernels& kernels);

KernelPointer fuse(const transforms::Kernels& kernels, const FuseOptions& options);

/// A changed copy. For a kernel that waits for `merge`, the change waits too, so it must own all that it uses.
KernelPointer transformed(const KernelPointer& kernel, std::function<void(ir::Kernel&)> change);

/// Refuses a kernel that still waits for `merge`.
void require_linked(const ir::Kernel& kernel);

}  // namespace polyc::driver
