#pragma once

// Where the two 16-bit values of a register are computed from one byte, as 4-bit weights are, a table in shared memory
// holds the register for each of the 256 bytes. It has a copy in each bank, so that no two lanes wait for each other.

#include "codegen/cuda/matrices/product.h"

namespace polyc::codegen {

/// Fills a fragment of the left factor from such a table. Nothing unless the factor allows that, and its bytes lie side
/// by side in a tile.
std::optional<Block> look_up_fragment(const Product& product, const ir::Expr& fragment, const Scope& scope);

/// Makes the function start by filling the tables that it uses.
void fill_byte_tables(FunctionState& state);

}  // namespace polyc::codegen
