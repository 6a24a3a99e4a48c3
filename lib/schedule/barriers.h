#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Finds each pair of statements in which two threads of a block touch the same storage at different times, and puts
/// a barrier between them if there is none.
void place_barriers(Plan& plan);

/// Whether every way from the hazard's first statement to its second passes a barrier. One in a loop that holds neither
/// of them does not count, as that loop may not run.
bool is_covered(const Plan& plan, const Hazard& hazard);

}  // namespace polyc::schedule
