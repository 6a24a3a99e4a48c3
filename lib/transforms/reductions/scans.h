#pragma once

#include "ir/kernel.h"

namespace polyc::transforms {

/// Turns those of the reductions into scans that only gain values as a loop around them goes on. `wanted` names
/// that loop, unless it is empty. If `is_forced`, refuses if there is none.
void make_scans(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const std::string& wanted,
                bool is_forced);

}  // namespace polyc::transforms
