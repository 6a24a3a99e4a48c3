#pragma once

// From a plan to the calls that carry it out.

#include "autoschedule/steps.h"

namespace polyc::autoschedule {

/// `analysis` is of the draft as it stands.
void write_steps(Draft& draft, const Analysis& analysis, const std::vector<Step>& steps);

}  // namespace polyc::autoschedule
