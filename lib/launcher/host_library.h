#pragma once

// The host code that is the same in every launcher.

#include <string_view>

namespace polyc::launcher {

/// `Int` and its arithmetic, `Array`, `Reach`, `Queue` and `Variant`.
extern const std::string_view host_types;
/// `choose_variant` and `launch`. It needs `Call`, `refusal`, `reach` and `variants`.
extern const std::string_view host_dispatch;

}  // namespace polyc::launcher
