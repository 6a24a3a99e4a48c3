#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Grants `run_ahead` in a function whose temporaries are declared, or refuses.
void start_products_early(FunctionState& state);

}  // namespace polyc::codegen
