#pragma once

// The ways in which a kernel can be run: a schedule, with a value for each of its knobs.

#include "driver/variants/schedules.h"

namespace polyc::driver {

struct Configuration {
    std::string schedule = "none";
    KnobValues knobs;

    bool operator==(const Configuration&) const = default;
};

/// Such as "wide B=128 U=4".
std::string to_string(const Configuration& configuration);

/// Those of `schedules` that have all these knobs, with each of them left that one value, which is the text of a
/// schedule's expression. Refuses if there is none, in the name of `kernel`.
std::vector<parse::ScheduleSyntax> set_knobs(std::vector<parse::ScheduleSyntax> schedules, const KnobValues& values,
                                             const ir::Kernel& kernel);

}  // namespace polyc::driver
