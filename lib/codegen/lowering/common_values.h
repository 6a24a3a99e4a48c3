#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Gives a name to each calculation that one assignment repeats, as rules that use their arguments twice make it do.
/// That is for the reader: the CUDA compiler would find them too.
void name_common_values(Block& block, FunctionState& state);

}  // namespace polyc::codegen
