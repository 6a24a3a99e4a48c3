#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// `prefetch_to_cache` on a CPU, whose hardware fetches ahead only while a loop streams through memory. Of the SIMD
/// loops that read a listed array, the one with the most arithmetic asks for the cells that it will read in the next
/// block, and for the same cells of the listed arrays that have the same shape.
void prefetch_in_simd_loops(FunctionState& state);

}  // namespace polyc::codegen
