#pragma once

// A swizzled tile lies in panels whose rows have 128 bytes, and each row of eight has its 16-byte chunks in an order of
// its own. That is a bijection of its cells, so only the printer and `explain` need to know.

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen::swizzle {

constexpr std::int64_t chunk_bytes = 16;
constexpr std::int64_t panel_bytes = 128;
constexpr std::int64_t rows = 8;
constexpr std::string_view demand = "needs a multiple of 8 rows, each of a multiple of 128 bytes, to be swizzled";

/// Of a tile whose storage is planned. Its last two axes are swizzled.
inline bool fits(const ir::Variable& tile) {
    const std::size_t rank = tile.shape.size();
    return tile.space == ir::AddressSpace::Local && rank >= 2 && tile.shape[rank - 2]->integer % rows == 0 &&
           tile.shape[rank - 1]->integer * static_cast<std::int64_t>(size_of(*tile.type)) % panel_bytes == 0;
}

}  // namespace polyc::codegen::swizzle
