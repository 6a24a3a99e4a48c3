#pragma once

// A lane's registers of a factor. Of a row or a column it holds the terms from x * E, and those half an instruction
// further, where E values fill a register. It holds those of its two rows of the left factor, and of column y of the
// right.

#include "codegen/cuda/matrices/factor_tiles.h"

namespace polyc::codegen {

/// Declares and loads a fragment for each iteration of `steps`. Returns the fragment, subscripted by their inames.
/// Where `interior` holds, it runs code of its own, which knows that.
ir::Expr load_left_fragments(const Product& product, const FixedLoops& steps, const Scope& scope, Block& block,
                             const Set& interior = {});

/// The same for one fragment. It has a half for each of the two iterations of `pair`, if that is given.
ir::Expr load_right_fragment(const Product& product, const std::optional<FixedLoop>& pair, const Scope& scope,
                             Block& block);

}  // namespace polyc::codegen
