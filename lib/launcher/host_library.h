#pragma once

// The host code that is the same in every launcher.

#include <string_view>

namespace polyc::launcher {

/// `Int` and its arithmetic, `Array`, `Width`, `Queue` and `Variant`. It needs the limits of a launch as constants.
extern const std::string_view host_types;
/// `choose_variant` and `launch`. It needs `Call`, `refusal`, `width` and `variants`.
extern const std::string_view host_dispatch;

}  // namespace polyc::launcher
