#pragma once

// The temporary that holds a tile: its name, its axes and their order, and the inames of the loops that fill it.

#include "transforms/staging/footprints.h"
#include "transforms/staging/staged_uses.h"

namespace polyc::transforms {

struct TileLayout {
    std::string name;
    std::vector<TileAxis> axes;                 ///< One for each coordinate of the uses.
    std::vector<std::size_t> order;             ///< Of those in the tile.
    std::map<std::size_t, Expr> whole_extents;  ///< By axis with an iname: its extent if all of it is fetched.
    /// From an iname of the fill's own to the older one whose name was requested for it.
    std::map<std::string, std::string> shared_inames;
};

/// Adds the temporary and the inames to the kernel.
TileLayout lay_out_tile(ir::Kernel& kernel, const StagingRequest& request, const StagedUses& uses, const Location& at);

}  // namespace polyc::transforms
