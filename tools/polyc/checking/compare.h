#pragma once

#include <optional>
#include <string>

#include "files/host_array.h"

namespace polyc::cli {

/// What the comparison of one array allows, besides the rounding of its own type.
struct Tolerance {
    /// Floats may differ by what reordered sums in this type lose...
    Type arithmetic = Type::F32;
    /// ...on inputs of about this size.
    double input_size = 1;
    /// If not empty, each cell may differ by this much more.
    std::span<const double> slack;
};

/// Says how `got` differs from `expected`, which has the same type and shape, or is absent if they agree.
std::optional<std::string> find_difference(const std::string& name, const HostArray& got, const HostArray& expected,
                                           const Tolerance& tolerance);

/// Of the finite values of an array of floats.
double median_magnitude(const HostArray& array);

/// How many values are infinite or NaN.
std::size_t count_non_finite(const HostArray& array);

}  // namespace polyc::cli
