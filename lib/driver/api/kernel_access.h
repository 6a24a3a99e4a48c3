#pragma once

#include <polyc/kernel.h>

#include "ir/kernel.h"

namespace polyc {

/// Between the public handle and the kernel behind it.
struct KernelAccess {
    static Kernel wrap(std::shared_ptr<const ir::Kernel> kernel) { return Kernel(std::move(kernel)); }
    static const std::shared_ptr<const ir::Kernel>& unwrap(const Kernel& kernel) { return kernel.kernel_; }
};

}  // namespace polyc
