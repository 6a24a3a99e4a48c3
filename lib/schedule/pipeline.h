#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// Finds the loop and the producers of each pipeline, once storage is planned.
///
/// The legality check sees the plan as if each turn filled its tiles and then read them. Producers that run ahead keep
/// that result if nothing that the kernel writes can reach them, and if each turn's tiles are whole before their first
/// read and dead after the turn. This refuses any other pipeline.
void plan_pipelines(Plan& plan);

}  // namespace polyc::schedule
