#pragma once

#include "autoschedule/draft.h"

namespace polyc::autoschedule {

/// Replaces each loop over every d-th value by one that counts those values, so that no thread gets one in between.
/// Where that takes a second loop to find the value, that one runs once at most, and is tagged `for`.
void close_gaps(Draft& draft);

}  // namespace polyc::autoschedule
