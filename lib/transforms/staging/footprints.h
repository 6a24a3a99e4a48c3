#pragma once

// Where a tile lies in the array that it stands for.

#include "ir/kernel.h"

namespace polyc::transforms {

struct TileAxis {
    std::string iname;  ///< Empty if the tile is one cell thick here.
    ir::Expr base;      ///< The coordinate of the tile's first cell.

    /// Of the cell that a copy is at.
    Expr coordinate() const { return iname.empty() ? base : base + ir::variable(iname); }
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

/// Those of `cells` whose `coordinates` are inside the array, on each axis whose extent is known.
Set inside_array(const ir::Kernel& kernel, Set cells, const std::vector<Expr>& coordinates, const ir::Variable& array);

/// The loops of `user` that a copy cannot be hoisted out of, though its values do not depend on them. Each is around
/// one of the copy's `outer` loops, and holds other instructions too. To move it inside would take it away from those,
/// and its length has no bound by which to keep a copy of what it shares with them.
NameSet loops_that_stay_outside(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer,
                                const NameSet& sweep);

/// The inames of the grid on which it depends how far `user` goes in the loops `outer`. A copy outside them would make
/// every block go all the way.
NameSet blocks_that_bound_loops(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer);

}  // namespace polyc::transforms
