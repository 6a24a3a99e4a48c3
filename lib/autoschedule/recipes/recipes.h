#pragma once

// The calls that prepare a kernel for a plan, and those that carry the plan out.

#include "autoschedule/steps.h"

namespace polyc::autoschedule {

/// `analysis` is of the draft as it stands.
void write_steps(Draft& draft, const Analysis& analysis, const std::vector<Step>& steps);

/// Skews or partitions each nest that has no parallel loop as it is written, if it then gets a much faster plan.
void restructure(Draft& draft, Ambition ambition);

/// Replaces each loop over every d-th value by one that counts those values, so that no thread gets one in between.
/// Where that takes a second loop to find the value, that one runs once at most, and is tagged `for`.
void close_gaps(Draft& draft);

}  // namespace polyc::autoschedule
