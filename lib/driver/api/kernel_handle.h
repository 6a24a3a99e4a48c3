#pragma once

#include "driver/api/kernel_access.h"
#include "support/guest.h"

namespace polyc {

/// A handle that the host may drop in any thread.
inline Kernel handle_for(std::shared_ptr<const ir::Kernel> kernel) {
    return KernelAccess::wrap(for_host(std::move(kernel)));
}

}  // namespace polyc
