#pragma once

// Plans that are far slower than their work should be, and why.

#include "autoschedule/search/step_writer.h"

namespace polyc::autoschedule {

/// Nothing unless the launch takes long with this mapping, and either repeats its work or leaves the GPU idle.
std::optional<Warning> find_cliff(const Analysis& analysis, const PlannedLaunch& launch, const Mapping& mapping);

}  // namespace polyc::autoschedule
