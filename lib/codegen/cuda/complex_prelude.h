#pragma once

#include "codegen/cuda/async_prelude.h"

namespace polyc::codegen {

/// The part of the prelude for complex numbers. It uses no other.
std::vector<PreludePiece> complex_pieces();

}  // namespace polyc::codegen
