#pragma once

#include "autoschedule/draft.h"

namespace polyc::autoschedule {

/// Schedules statements that merge the partial results of an earlier launch: for each row, reductions over the parts,
/// some of them for each of its columns. They must have a launch of their own. False if they have another form.
bool write_merge(Draft& draft, const std::string& match);

}  // namespace polyc::autoschedule
