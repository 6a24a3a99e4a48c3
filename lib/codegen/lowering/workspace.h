#pragma once

// Global memory that generated code needs for itself. It becomes a part of the call's workspace, so calls that run at
// once share none of it.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Gives the function an array of `cells` cells, a formula in the parameters, and returns its name. A second request
/// with the same `purpose`, as from a slab's copy of the code, gets the same array. With `is_zeroed`, which is only for
/// a GPU, a launch of its own clears it before each launch of the function.
std::string claim_workspace(FunctionState& state, const std::string& purpose, Type type, const ir::Expr& cells,
                            bool is_zeroed);

/// Lets a block wait for those that come before it on each axis of the grid, whatever order the GPU starts them in.
/// On a CPU, the blocks along `axis` then run one after another.
void start_blocks_in_order(FunctionState& state, std::size_t axis);

/// Makes a function's workspace parameters of the program. Returns the function that clears it, if any must.
std::optional<DeviceFunction> declare_workspace(const DeviceFunction& function, Program& program);

}  // namespace polyc::codegen
