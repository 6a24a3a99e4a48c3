#pragma once

// Tells rounding from error. Where a kernel cancels or amplifies, two correct orders of its operations can differ by
// any fixed tolerance. Its results then move as far when its inputs move by a few units in their last place.

#include <functional>

#include "arguments.h"

namespace polyc::cli {

/// For each array, a distance for each cell.
using Distances = std::map<std::string, std::vector<double>>;

/// How far each cell moves from `results` when the floats of `inputs` carry as much noise as roundings to `arithmetic`
/// can build up. `run` computes results in place, as it did those.
Distances measure_sensitivity(const HostArrays& inputs, const HostArrays& results, Type arithmetic,
                              const std::function<void(HostArrays&)>& run);

/// Each atomic update of a 16-bit float is rounded, in an order that is free. `wide_results` are those of the same
/// kernel with such arrays in `f32`. Another order loses about as much against them as `results` have, but in other
/// cells and perhaps in the other direction.
void allow_for_order_of_updates(Distances& distances, const HostArrays& results, const HostArrays& wide_results);

}  // namespace polyc::cli
