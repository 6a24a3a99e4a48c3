#pragma once

// Gives each launch of a plan the fastest of its mappings that the check accepts.

#include "autoschedule/search/steps.h"

namespace polyc::autoschedule {

/// `analysis` is of the draft as it stands. The draft then passes the check, or this is refused. The launch that takes
/// longest starts from its `rank`th mapping.
void write_launches(Draft& draft, const Analysis& analysis, const Steps& plan, std::size_t rank);

}  // namespace polyc::autoschedule
