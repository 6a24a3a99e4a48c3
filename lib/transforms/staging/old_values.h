#pragma once

#include "ir/accesses.h"

namespace polyc::transforms {

/// The reads of an array that `read_from_copy` would redirect: they only find values from before the loop, which a
/// later iteration may overwrite.
std::vector<ir::Access> reads_of_old_values(const ir::Kernel& kernel, const std::string& array,
                                            const std::string& iname);

}  // namespace polyc::transforms
