#pragma once

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

/// The loop of an instruction that `use_tensor_cores` has tagged, or nothing.
std::string tensor_core_iname(const ir::Kernel& kernel, const ir::Instruction& instruction);

/// Lowers such an instruction in its unrolled `loops`, or refuses. All threads of the block must reach it together.
Block multiply_on_tensor_cores(std::size_t instruction, const FixedLoops& loops, const Scope& scope);

/// The tensor cores round a sum of `f64` products as fused multiply-adds do, so one whose loops lie right needs no tag.
/// Blocks on the domain's edge run `otherwise`. Nothing if it is no such sum.
std::optional<Block> multiply_doubles(std::size_t instruction, const FixedLoops& loops, const Scope& scope,
                                      const std::function<Block()>& otherwise);

/// Leaves the sums of a finished function as many registers as it can, and refuses one in which they cannot fit.
void fit_registers(FunctionState& state);

}  // namespace polyc::codegen
