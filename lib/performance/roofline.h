#pragma once

// The least time in which a card can do some work.

#include "performance/work.h"
#include "target/cards.h"

namespace polyc::performance {

struct Roofline : Rates {
    /// In microseconds. As much as is both read and written goes at the rate of a copy, and the rest at its own.
    double memory_floor(const Work& work) const;
    double arithmetic_floor(const Work& work) const;
    double floor(const Work& work) const { return std::max(memory_floor(work), arithmetic_floor(work)); }
    std::string_view bound(const Work& work) const {
        return memory_floor(work) >= arithmetic_floor(work) ? "memory" : "arithmetic";
    }
};

/// Runs small probes on the GPU, for a fraction of a second.
Roofline measure_roofline();

}  // namespace polyc::performance
