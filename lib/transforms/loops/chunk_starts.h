#pragma once

// The instructions that compute where a chunk of `chunk_iname` starts.

#include "ir/kernel.h"

namespace polyc::transforms {

/// Computes `start` for each instruction that it bounds, in that instruction's own loops. It is at most `end`, so that
/// the start of an empty chunk cannot overflow.
void place_chunk_start(ir::Kernel& kernel, const std::string& start, const ir::Expr& end);

/// Places all of them again, since later transforms may have parted or reordered those loops.
void move_chunk_starts(ir::Kernel& kernel);

}  // namespace polyc::transforms
