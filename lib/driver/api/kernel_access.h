#pragma once

#include <polyc/kernel.h>

#include "ir/kernel.h"
#include "support/guest.h"

namespace polyc {

/// Between the public handle and the kernel behind it.
struct KernelAccess {
    /// The host may drop the handle in any thread.
    static Kernel wrap(std::shared_ptr<const ir::Kernel> kernel) { return Kernel(for_host(std::move(kernel))); }
    static const std::shared_ptr<const ir::Kernel>& unwrap(const Kernel& kernel) { return kernel.kernel_; }
};

}  // namespace polyc
