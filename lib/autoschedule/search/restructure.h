#pragma once

// The search over rewrites.

#include "autoschedule/analysis.h"

namespace polyc::autoschedule {

/// Gives each part of the kernel the sequence of rewrites after which it is estimated to be fastest. `whole` is of the
/// draft as it stands. Returns whether anything has changed.
bool restructure(Draft& draft, const Analysis& whole);

}  // namespace polyc::autoschedule
