#pragma once

// Loop nests that have no parallel loop as they are written.

#include "autoschedule/mapping.h"

namespace polyc::autoschedule {

/// Skews or partitions each nest that then gets a much faster plan.
void restructure(Draft& draft, Ambition ambition);

}  // namespace polyc::autoschedule
