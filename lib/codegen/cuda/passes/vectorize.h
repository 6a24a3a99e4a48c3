#pragma once

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

/// Lowers an instruction in its `vec` loop, and in the unrolled loops `steps` that hold nothing else.
///
/// Each access whose lanes touch consecutive cells moves them with the widest instruction that its alignment allows.
/// The arithmetic stays scalar. A vector wholly outside the domain is skipped, and only one on its edge goes lane by
/// lane. Loads from read-only arrays are issued for all steps before the first is used.
Block vectorize(std::size_t instruction, const std::vector<FixedLoop>& steps, const FixedLoop& lanes,
                const Scope& scope);
/// The same for an instruction that is not the kernel's own, and that runs where `domain` holds.
Block vectorize(const ir::Instruction& instruction, const Set& domain, const FixedLoops& steps, const FixedLoop& lanes,
                const Scope& scope);

}  // namespace polyc::codegen
