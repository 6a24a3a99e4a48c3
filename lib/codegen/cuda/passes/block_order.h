#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Under `order_blocks`, a block works through several of the planned grid's. Otherwise this returns `body`.
Block for_each_block(Block body, std::size_t launch, bool is_for_producers, FunctionState& state);

}  // namespace polyc::codegen
