#pragma once

// What only a function for a CPU goes through, in this order.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Lets each lane of a reduction in a SIMD loop accumulate on its own, in as many loops around it as only update the
/// accumulator. The lanes are combined once, after those loops.
void keep_partial_results(FunctionState& state);

/// The reduction that an assignment is a step of, if it reads `target = target OP other`.
std::optional<ir::Reduction> reduction_step(const Assign& assign);

/// `prefetch_to_cache` on a CPU, whose hardware fetches ahead only while a loop streams through memory. Of the SIMD
/// loops that read a listed array, the one with the most arithmetic asks for the cells that it will read in the next
/// block, and for the same cells of the listed arrays that have the same shape.
void prefetch_in_simd_loops(FunctionState& state);

/// Moves a test of whether a tile of SIMD registers is whole out of each loop that it does not depend on. With no
/// branch left in the loop, the C compiler keeps the tile in registers.
void unswitch_simd_loops(Block& block);

/// Makes a function fit for one CPU thread to run a whole block. Each stretch between two places where the block's
/// threads meet becomes loops over `axis_index` of the thread axes, and no Barrier or AllReduce is left. The variables
/// that outlive a stretch move to `per_thread`. Outside those loops, where all threads agree, the first one speaks.
void run_threads_in_turn(FunctionState& state);

}  // namespace polyc::codegen
