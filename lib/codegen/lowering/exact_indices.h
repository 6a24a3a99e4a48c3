#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// A launch chooses the index type by the sizes, and cannot see the data that bounds loops. This gives more bits to the
/// index arithmetic that such data, or the last step of a strided loop, could take past that type. It also has an
/// iname checked where it is used as a value and may not fit.
void keep_indices_exact(FunctionState& state);

/// How many bits index arithmetic is computed with, where Variables have `usual` bits.
std::int64_t index_bits(const ir::Expr& index, std::int64_t usual);

}  // namespace polyc::codegen
