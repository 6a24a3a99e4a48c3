#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Lets each lane of a reduction in a SIMD loop accumulate on its own, in as many loops around it as only update the
/// accumulator. The lanes are combined once, after those loops.
void keep_partial_results(FunctionState& state);

/// The reduction that an assignment is a step of, if it reads `target = target OP other`.
std::optional<ir::Reduction> reduction_step(const Assign& assign);

}  // namespace polyc::codegen
