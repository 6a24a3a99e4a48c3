#pragma once

#include <optional>
#include <string>

#include "host_array.h"

namespace polyc::cli {

/// Says how `got` differs from `expected`, which has the same type and shape, or is absent if they agree. Floats may
/// differ by their own rounding, and by what reordered sums in the type `arithmetic` lose on data of about size 1.
std::optional<std::string> find_difference(const std::string& name, const HostArray& got, const HostArray& expected,
                                           Type arithmetic);

bool has_nan(const HostArray& array);

}  // namespace polyc::cli
