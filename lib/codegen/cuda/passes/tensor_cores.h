#pragma once

#include "codegen/cuda/passes/vectorize.h"

namespace polyc::codegen {

/// Lowers a sum of `f64` products to the GPU's matrix instruction, which rounds as fused multiply-adds do. That takes
/// loops which lie as the instruction's fragments do; docs/transforms.md describes them. Nothing if they do not.
///
/// All threads of the block must reach it together. The other arguments are as for `vectorize`.
std::optional<Block> multiply_on_tensor_cores(std::size_t instruction, const std::vector<FixedLoop>& steps,
                                              const FixedLoop& lanes, const Scope& scope);

}  // namespace polyc::codegen
