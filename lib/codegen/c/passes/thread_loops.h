#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Makes a function fit for one CPU thread to run a whole block. Each stretch between two places where the block's
/// threads meet becomes loops over `axis_index` of the thread axes, and no Barrier or AllReduce is left. The variables
/// that outlive a stretch move to `per_thread`. Outside those loops, where all threads agree, the first one speaks.
void run_threads_in_turn(FunctionState& state);

}  // namespace polyc::codegen
