#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Refuses a plan that computes an operation of the unscheduled kernel in a type that could give another result.
void check_arithmetic(const Plan& plan, Type iname_type);

}  // namespace polyc::schedule
