#pragma once

#include "codegen/cuda/async_prelude.h"

namespace polyc::codegen {

/// The part of the prelude by which the blocks of one launch pass values to each other.
std::vector<PreludePiece> post_pieces();

}  // namespace polyc::codegen
