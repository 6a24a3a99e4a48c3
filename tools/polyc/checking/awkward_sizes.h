#pragma once

// Chooses the sizes at which `polyc check` tries a schedule.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace polyc::cli {

/// One value for each size parameter.
using Sizes = std::vector<std::int64_t>;

/// A few dozen combinations at most, all of which `usable` accepts. In most of them one parameter is 0, 1 or next to
/// a tile, and the others are small. Where `usable` refuses such a value, the nearest that it accepts stand in.
std::vector<Sizes> choose_awkward_sizes(std::size_t parameter_count, std::vector<std::int64_t> tiles,
                                        const std::function<bool(const Sizes&)>& usable);

}  // namespace polyc::cli
