#pragma once

// A maximum, and sums of its exponentials times the rows of an array. They take one pass, in a launch of their own.

#include "autoschedule/draft.h"

namespace polyc::autoschedule {

/// A quick test, which most kernels fail.
bool may_have_online_sums(const ir::Kernel& kernel);

/// The parameters that give the rows of such a kernel their lengths. A row in registers needs a constant.
NameSet row_lengths(const ir::Kernel& kernel);

/// Schedules the first such maximum, if there is one. Returns a match for each run of statements that is left.
std::optional<std::vector<std::string>> write_online_sums(Draft& draft, bool may_use_tensor_cores);

}  // namespace polyc::autoschedule
