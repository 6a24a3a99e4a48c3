#pragma once

// The limits of sm_90.

#include <cstddef>

#include "runtime/launch.h"

namespace polyc::runtime::emu {

inline constexpr unsigned warp_size = 32;
inline constexpr unsigned max_threads = 1024;
inline constexpr Dim3 max_block = {1024, 1024, 64};
inline constexpr Dim3 max_grid = {2147483647, 65535, 65535};
inline constexpr std::size_t max_static_shared_bytes = std::size_t{48} * 1024;
inline constexpr std::size_t max_shared_bytes = std::size_t{227} * 1024;
/// Of the fiber that stands for a thread.
inline constexpr std::size_t thread_stack_bytes = std::size_t{1} << 20U;

}  // namespace polyc::runtime::emu
