#pragma once

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

/// Moves a test of whether a tile of SIMD registers is whole out of each loop that it does not depend on. With no
/// branch left in the loop, the C compiler keeps the tile in registers.
void unswitch_simd_loops(Block& block);

}  // namespace polyc::codegen
