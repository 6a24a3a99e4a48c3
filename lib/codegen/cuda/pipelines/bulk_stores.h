#pragma once

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

/// Whether `store_in_bulk` has named the array that an instruction writes.
bool stores_in_bulk(const schedule::Plan& plan, const ir::Instruction& instruction);

/// Lowers such an instruction in its unrolled `loops`, the last of them `vec`. Each warp writes boxes with rows of 128
/// bytes into shared memory of its own, and the copy engine takes them from there while the warp goes on. Refuses loops
/// that do not cover such boxes. An array that the copy engine cannot take is stored by the threads.
Block store_in_bulk(std::size_t instruction, const FixedLoops& loops, const Scope& scope);

}  // namespace polyc::codegen
