#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// The code of `prefetch_to_cache` for one launch. Its body is empty if there is nothing to ask for.
Lookahead lower_lookahead(std::size_t launch, FunctionState& state);

}  // namespace polyc::codegen
