#pragma once

#include <string_view>

namespace polyc {

/// That of the isl which is loaded. Another may word bounds and guards differently.
std::string_view set_library_version();

}  // namespace polyc
