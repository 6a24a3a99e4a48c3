#pragma once

// Where a tile lies in the array that it stands for.

#include "ir/kernel.h"

namespace polyc::transforms {

struct TileAxis {
    std::string iname;  ///< Empty if the tile is one cell thick here.
    ir::Expr base;      ///< The coordinate of the tile's first cell.
};

/// The coordinate of one use, along one axis.
struct Touch {
    Set domain;
    ir::Expr coordinate;
};

/// The first coordinate, among a few candidates in the known names, from which the footprint is shortest; and that
/// length.
std::pair<ir::Expr, std::optional<std::int64_t>> best_base(const ir::Kernel& kernel, const std::vector<Touch>& touches,
                                                           const std::function<bool(const std::string&)>& is_known);

/// A tile has no loop along an axis on which it is one cell thick. If a fixed parameter may be why, the loop's name is
/// made an iname with no instructions, so that a schedule written for any value can still split and tag it.
void keep_loop_name(ir::Kernel& kernel, const std::string& iname, const Location& at);
/// `base`, or a name like it if a real loop has that.
std::string new_loop_name(ir::Kernel& kernel, const std::string& base);

/// Where `0 <= index < extent` may hold.
Set in_range(const ir::Expr& index, const ir::Expr& extent);

}  // namespace polyc::transforms
