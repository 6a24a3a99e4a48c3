#pragma once

#include "target/target.h"

namespace polyc::runtime::emu {

/// The threads of a warpgroup, which start a wgmma together.
inline constexpr unsigned group_size = 4 * warp_size;
/// The 128-byte swizzle permutes the 16-byte chunks of each row, in a pattern that repeats after 8 rows.
inline constexpr unsigned swizzle_row_bytes = 128;
inline constexpr unsigned swizzle_period = 1024;
inline constexpr unsigned chunk_bytes = 16;

}  // namespace polyc::runtime::emu
