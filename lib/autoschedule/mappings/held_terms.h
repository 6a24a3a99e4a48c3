#pragma once

// A costly term that several of a team's loops compute, as a sum of exponentials and their quotients do.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

/// If there is one, has each thread keep its values in registers. Returns the loops that fill those.
Inames hold_common_term(const Site& site, const Inames& team);

}  // namespace polyc::autoschedule
