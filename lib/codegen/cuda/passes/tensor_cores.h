#pragma once

#include "codegen/cuda/passes/vectorize.h"

namespace polyc::codegen {

/// The function that a warp calls together: it adds a 16 x 4 by 4 x 8 product to its sums. Users cannot spell it.
constexpr const char* warp_product = "#warp_product";

/// Lowers a sum of `f64` products to the GPU's matrix instruction, which rounds as fused multiply-adds do. That takes
/// loops which lie as the instruction's fragments do; docs/transforms.md describes them. Nothing if they do not.
///
/// All threads of the block must reach it together. The other arguments are as for `vectorize`.
std::optional<Block> multiply_on_tensor_cores(std::size_t instruction, const std::vector<FixedLoop>& steps,
                                              const FixedLoop& lanes, const Scope& scope);

}  // namespace polyc::codegen
