#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Declares the temporaries that a function uses: shared ones for the whole function, and each private one in the
/// innermost block that holds all of its uses, at its first assignment if it can be.
void declare_temporaries(FunctionState& state);

}  // namespace polyc::codegen
