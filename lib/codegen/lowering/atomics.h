#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Nothing unless the instruction is an atomic update of memory that other threads can reach.
std::optional<Block> lower_atomic(const ir::Instruction& instruction, const Scope& scope);

/// What an atomic update adds, as an f32, if a GPU can add a vector of such terms at once. Null otherwise.
///
/// That takes an array of f32, f16 or bf16 in global memory, and terms that lose nothing in the array's type.
ir::Expr term_for_vector_atomic(const ir::Kernel& kernel, const ir::Instruction& instruction, Type iname_type);

}  // namespace polyc::codegen
