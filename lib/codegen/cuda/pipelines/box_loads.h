#pragma once

// A tile of a pipeline that is a plain copy, whose loops the schedule has left alone, is a box of its array. The copy
// engine loads it where it can, and otherwise the producers share it out among themselves.

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

struct BoxLoad {
    const ir::Variable* tile = nullptr;
    const ir::Variable* array = nullptr;
    std::vector<ir::Expr> corner;  ///< In the array.
    /// For each of the tile's axes, the array's, and how far the box goes along it.
    std::vector<std::size_t> axes;
    std::vector<std::int64_t> lengths;
};

/// Nothing if the schedule has put the tile's copy on threads. Refuses one that it has not, and that is no box.
std::optional<BoxLoad> as_box_load(const std::string& tile, const FunctionState& state);

bool suits_copy_engine(const BoxLoad& box, const Scope& scope);
/// For one thread.
Block load_by_copy_engine(const BoxLoad& box, const ir::Expr& ring, const Scope& scope);
/// For all the threads that `thread` counts.
Block load_by_threads(const BoxLoad& box, const FixedLoop& thread, const Scope& scope);

}  // namespace polyc::codegen
