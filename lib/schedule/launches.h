#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Cuts the loop tree into launches at its global barriers, places each instruction, and sizes grids and blocks.
void plan_launches(Plan& plan);

}  // namespace polyc::schedule
