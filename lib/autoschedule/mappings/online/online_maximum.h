#pragma once

// A maximum over a loop of a team, which `make_online` can take in one pass with the sums of its exponentials.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

struct OnlineMaximum {
    std::string peak;
    /// The instruction that compares its values.
    std::size_t update = 0;
};

std::optional<OnlineMaximum> find_online_maximum(const Parallelism& launch, const Inames& team);

/// Calls `make_online` with these arguments, and keeps its tiles in registers. Returns the loops that run over a tile.
Inames take_online(Draft& draft, const std::vector<Literal>& arguments);

}  // namespace polyc::autoschedule
