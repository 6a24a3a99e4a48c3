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

/// Changes a cell's subscripts to those that it would have in a plain array. The prelude's `Swizzled` does the same.
inline void apply(const Storage& tile, std::vector<ir::Expr>& indices) {
    const auto size = static_cast<std::int64_t>(size_of(tile.type));
    const ir::Expr width = ir::integer(panel_bytes / size);
    const ir::Expr row = indices[indices.size() - 2];
    const ir::Expr column = indices.back();
    const ir::Expr turn = make(ir::Op::Modulo, {row, ir::integer(rows)}) * ir::integer(chunk_bytes / size);
    const ir::Expr panel = make(ir::Op::FloorDivide, {column, width});
    indices[indices.size() - 2] = ir::integer(0);
    indices.back() = (panel * ir::integer(tile.extents[tile.extents.size() - 2]) + row) * width +
                     make(ir::Op::BitXor, {make(ir::Op::Modulo, {column, width}), turn});
}

}  // namespace polyc::codegen::swizzle
