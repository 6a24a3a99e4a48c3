#pragma once

// A launch on a CPU: one loop across its cores, and loops along rows in SIMD registers.

#include "autoschedule/mapping.h"
#include "autoschedule/parallelism.h"

namespace polyc::autoschedule {

Mapping map_to_cores(const Parallelism& launch, Ambition ambition);

void write_for_cores(Draft& draft, const Mapping& mapping);

}  // namespace polyc::autoschedule
