#pragma once

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

/// Turns those of the reductions into scans that only gain values as a loop around them goes on. With `force_scan`,
/// refuses if there is none.
void make_scans(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const RealizeOptions& options);

}  // namespace polyc::transforms
