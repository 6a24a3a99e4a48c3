#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Leaves only the all-reduces that shuffles alone can do. The others become shuffles, and partial results that pass
/// through shared memory. Those that do not wait for each other share their barriers.
void spell_out_all_reduces(FunctionState& state);

}  // namespace polyc::codegen
