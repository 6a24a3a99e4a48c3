#pragma once

// Where a kernel is cut into launches, and which loops the host runs around them.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

/// A launch, or a loop on the host.
struct Step {
    Span span;
    std::string host_loop;
    std::vector<Step> body;

    /// Fastest first.
    Mappings mappings;
    /// Later instructions of a launch, whose own grid loops are to become the `points` of the mappings.
    struct Fused {
        Span span;
        Inames grid;
    };
    std::vector<Fused> fused;
};

struct Steps {
    std::vector<Step> steps;
    double microseconds = 0;
};

Steps plan_steps(const Analysis& analysis, bool may_fuse = true);

/// The shortest runs of instructions that can each run to its end before the next starts, within the loops `host`.
std::vector<Span> separable_parts(const Analysis& analysis, Span span, const Inames& host);

}  // namespace polyc::autoschedule
