#pragma once

// The host code that is the same in every launcher.

#include <string_view>

namespace polyc::launcher {

/// `Int` and its arithmetic, `Array`, `Width`, `Queue` and `Variant`. It needs the limits of a launch as constants.
extern const std::string_view host_types;
/// `tensor_map`, for the launchers that need it. It needs <cuda.h>.
extern const std::string_view host_tensor_maps;
/// What stands at the top of a launcher with products of warp groups. polycKernels.cmake reads it too.
extern const std::string_view group_product_notice;
/// `choose_variant` and `launch`. It needs `Call`, `refusal`, `width` and `variants`.
extern const std::string_view host_dispatch;

}  // namespace polyc::launcher
