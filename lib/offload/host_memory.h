#pragma once

// A program's own arrays: where their cells are, and whether they may be copied.

#include <cstddef>

#include "offload/footprints.h"

namespace polyc::offload {

struct HostArray {
    std::string name;
    Type type = Type::I32;
    std::byte* data = nullptr;
    std::size_t pointer_axes = 0;  ///< How many leading subscripts pick a pointer to the rest.
    std::vector<std::int64_t> shape;
    // Where its cells are in a device's copy, counted in cells. The axes that pick no pointer are so on the host too.
    std::vector<std::int64_t> strides;
    std::int64_t start = 0;
    std::int64_t buffer_cells = 0;
};

/// Neighbouring cells.
struct Run {
    std::byte* host = nullptr;
    std::size_t offset = 0;  ///< In bytes, in a device's copy.
    std::size_t bytes = 0;
};
using Runs = std::vector<Run>;

/// The cells of a box within the shape, by rising offset. A box can hold cells that the program never touches and does
/// not have, so this refuses memory that cannot be read.
Runs runs_of(const HostArray& array, const Box& box);

/// The cells of both.
Runs united(Runs a, const Runs& b);

/// Joins runs that are less than a page apart, which is cheaper than a copy for each. The gaps can be read too.
Runs with_gaps_closed(const Runs& runs);

/// The least and the greatest of these integers.
Interval values_in(const Runs& runs, Type type);

bool overlap(const Runs& a, const Runs& b);
bool overlaps_itself(Runs runs);

}  // namespace polyc::offload
