#pragma once

// The integers that the lanes of a warp hold, as far as they can be known without the data.

#include "explain/tracing/requests.h"

namespace polyc::explanation {

constexpr Mask all_lanes = ~Mask{0};

/// A lane that depends on data holds a stand-in: a random number, which is the same wherever the data would be.
struct LaneValues {
    Lanes lanes = {};
    Mask from_data = 0;

    /// The lanes in which it may have this truth value.
    Mask may_be(bool outcome) const;
    /// Takes the lanes of `mask` from `other`.
    void take(const LaneValues& other, Mask mask);
};

LaneValues uniform(std::int64_t value);
/// Data that is the same in two lanes if `key` is.
LaneValues data_at(std::uint64_t source, const LaneValues& key);
/// Data that follows from two values.
LaneValues data_from(const LaneValues& a, const LaneValues& b);

/// An operator on integers, which wraps and never faults. A unary one ignores `b`.
LaneValues apply(ir::Op op, const LaneValues& a, const LaneValues& b);

}  // namespace polyc::explanation
