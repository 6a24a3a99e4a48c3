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

}  // namespace polyc::cli
