#pragma once

// From a plan to the lines of a schedule.

#include "autoschedule/search/steps.h"

namespace polyc::autoschedule {

/// A step that is no loop, once it has loops of its own in the draft.
struct PlannedLaunch {
    const Step* step;
    Site::Renaming names;
    Inames host;
    /// How often the host starts it.
    double count = 1;
};

/// Gives each step loops of its own, and ends each launch. `analysis` is of the draft as it stands.
std::vector<PlannedLaunch> separate_steps(Draft& draft, const Analysis& analysis, const std::vector<Step>& steps);

}  // namespace polyc::autoschedule
