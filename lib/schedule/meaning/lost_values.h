#pragma once

#include "ir/accesses.h"

namespace polyc::schedule {

/// Warns of values that are overwritten before anything can read them, where that is unlikely to be meant.
/// The kernel must be unscheduled and stamped.
void warn_of_lost_values(ir::Kernel& kernel, const ir::AccessesByVariable& accesses);

}  // namespace polyc::schedule
