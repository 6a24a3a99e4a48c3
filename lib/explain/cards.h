#pragma once

// The GPUs that a report can be for, and how many blocks fit on one of their multiprocessors.

#include "performance/roofline.h"

namespace polyc::explanation {

constexpr int warp_size = 32;

struct Card {
    std::string name;
    std::string arch;
    std::int64_t multiprocessors = 0;
    // Of one multiprocessor.
    std::int64_t warps = 0;
    std::int64_t blocks = 0;
    std::int64_t shared_bytes = 0;
    /// What the driver takes of that for each block, and the unit in which it is handed out.
    std::int64_t reserved_shared_bytes = 0;
    std::int64_t shared_granule = 0;
    performance::Roofline roofline;
};

/// Refuses an unknown name.
const Card& find_card(const std::string& name);

struct Occupancy {
    std::int64_t blocks = 0;  ///< On one multiprocessor at a time.
    double share = 0;         ///< Of the warps that it can hold.
    std::string limit;        ///< "warps", "blocks", "registers" or "shared memory".
};

/// `registers` are those of a thread, or 0 if they are not known.
Occupancy occupancy_of(const Card& card, std::int64_t threads, std::int64_t registers, std::int64_t shared_bytes);

}  // namespace polyc::explanation
