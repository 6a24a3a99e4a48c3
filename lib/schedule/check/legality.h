#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Refuses a plan that could compute anything but what the unscheduled kernel does, and says where it would differ. It
/// knows no transform: all that it goes by is the stamps, the versions and the plan.
void check_legality(const Plan& plan);

}  // namespace polyc::schedule
