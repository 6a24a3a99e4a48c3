#pragma once

// For which calls the code that was made for one call is right.

#include "driver/variants/variants.h"

namespace polyc::launcher {

struct Conditions {
    /// On index scalars. They may also call `cdiv`, `pow2_ceil`, `min`, `max`, and `address` of an array.
    std::vector<ir::Expr> tests;
    /// The other scalars that must keep their values.
    driver::Scalars pinned;
};

/// What the schedule of `choice` assumes, fixes and asks for in `when` lines, beyond the kernel's own assumptions.
/// Lengths that it computes are not among them: a transform that is only right up to some size assumes that size.
/// `unscheduled` is the same call before the schedule.
Conditions conditions_of(const driver::Variants& variants, const driver::Choice& unscheduled,
                         const driver::Choice& choice);

}  // namespace polyc::launcher
