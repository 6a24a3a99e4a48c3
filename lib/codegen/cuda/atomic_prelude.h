#pragma once

#include "codegen/cuda/async_prelude.h"

namespace polyc::codegen {

/// The helpers of atomic updates. They may use the plain pieces.
std::vector<PreludePiece> atomic_pieces();

}  // namespace polyc::codegen
