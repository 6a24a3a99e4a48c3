#pragma once

// How a factor lies in a tile of shared memory, which decides how the tensor cores can read it.

#include "codegen/cuda/matrices/product.h"

namespace polyc::codegen {

enum class Side { Left, Right };

enum class FactorLayout {
    Other,       ///< It is computed, or lies in no way that an instruction reads.
    AlongRows,   ///< Its terms are neighbours in the tile's rows.
    Transposed,  ///< Its rows or columns are neighbours there.
};

/// Says whether the warp can load the factor by whole 16-byte rows. If it can, the tile gets a swizzle where one fits.
FactorLayout layout_for_warps(const Product& product, Side side, const Scope& scope);

/// Why four warps cannot read the factor in place, or nothing. `groups` is the loop over the right one's columns.
std::string obstacle_for_groups(const Product& product, Side side, const std::optional<FixedLoop>& groups,
                                const Scope& scope);

/// Of a factor with no such obstacle: tells the instruction where its part of the factor starts.
ir::Expr describe_factor(const Product& product, Side side, const std::optional<FixedLoop>& groups, const Scope& scope);

}  // namespace polyc::codegen
