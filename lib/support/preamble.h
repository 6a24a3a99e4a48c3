#pragma once

#include <string_view>

namespace polyc {

/// What generated code has before the user's own device functions. If such code does not compile, that is no bug of
/// ours.
constexpr std::string_view preamble_opening = "// The kernel's preamble.\n";

}  // namespace polyc
