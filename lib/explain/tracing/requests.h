#pragma once

// What one load or store of a warp costs the memory that serves it.

#include "target/cards.h"

namespace polyc::explanation {

/// A bit for each lane.
using Mask = std::uint32_t;
using Lanes = std::array<std::int64_t, warp_size>;

inline bool has_lane(Mask mask, int lane) {
    return ((mask >> lane) & 1U) != 0;
}

enum class Level { Global, Shared, Constant };

constexpr std::int64_t sector_bytes = 32;
constexpr std::int64_t widest_access = 16;

struct Request {
    Level level = Level::Global;
    Mask active = 0;
    Lanes addresses = {};
    std::int64_t width = 0;  ///< The bytes of each lane, to which its address is aligned.
};

/// In sectors of global memory, passes through the banks of shared memory, or addresses of constant memory.
struct Cost {
    std::int64_t actual = 0;
    /// If the same bytes lay as well as they could.
    std::int64_t least = 0;
};

Cost cost_of(const Request& request);

}  // namespace polyc::explanation
