#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Those that the schedule has asked to swizzle. Refuses one that cannot be.
NameSet swizzled_tiles(const schedule::Plan& plan);

/// Finishes what the tensor cores and the copy engine need of shared memory, once a function has all its statements
/// and arrays: fences, a last wait for bulk stores, vectors that stay within a swizzle's chunks, and alignment.
void finish_shared_memory(FunctionState& state);

}  // namespace polyc::codegen
