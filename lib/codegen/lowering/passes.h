#pragma once

// What every function goes through once its loops are lowered, in this order.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Gives a name to each calculation that one assignment repeats, as rules that use their arguments twice make it do.
/// That is for the reader: the CUDA compiler would find them too.
void name_common_values(Block& block, FunctionState& state);

/// Declares the temporaries that a function uses: shared ones for the whole function, and each private one in the
/// innermost block that holds all of its uses, at its first assignment if it can be.
void declare_temporaries(FunctionState& state);

}  // namespace polyc::codegen
