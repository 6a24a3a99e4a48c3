#pragma once

// Which cells one call of a kernel can touch. A pointer of C has no length, so this is all that says what to copy. With
// the call's sizes put in, most subscripts are affine and the answer is exact. The others get the range of their data.

#include "ir/index_math.h"
#include "offload/uses.h"

namespace polyc::offload {

/// An interval for each axis. It is absent if it has no cells.
using Box = std::optional<std::vector<Interval>>;

Box joined(const Box& a, const Box& b);

struct Footprint {
    Box read;
    Box written;
    bool writes_whole_box = false;
};

/// The least and the greatest value in these cells of an argument, before the call.
using ValueFinder = std::function<Interval(const std::string& array, const Box& cells)>;

/// One for each array argument. `scalars` has the values of the integer arguments. An end that cannot be found is open.
std::map<std::string, Footprint> find_footprints(const Uses& uses, const ir::Values& scalars,
                                                 const ValueFinder& values_in);

/// A set with these values in place of their names.
Set with_values(Set set, const ir::Values& values);

}  // namespace polyc::offload
