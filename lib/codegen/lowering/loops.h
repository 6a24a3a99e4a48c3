#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// The body of a launch: its loops with their bounds, its barriers, and each guard as far out as it can go.
Block lower_launch(const schedule::LoopNode& launch, FunctionState& state);

}  // namespace polyc::codegen
