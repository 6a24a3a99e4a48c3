#pragma once

// What a plan has to pass before any code is made of it.

#include "schedule/plan.h"

namespace polyc::schedule {

/// Refuses a plan that could compute anything but what the unscheduled kernel does, and says where it would differ. It
/// knows no transform: all that it goes by is the stamps, the versions and the plan.
void check_legality(const Plan& plan);

/// Refuses a plan that computes an operation of the unscheduled kernel in a type that could give another result.
void check_arithmetic(const Plan& plan, Type iname_type);

}  // namespace polyc::schedule
