#pragma once

// Fills a tile with the values that some loops are going to use, and points the uses at it.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

struct StagingRequest {
    ir::Op op;  ///< Element or RuleUse.
    std::string name;
    /// For each axis, the subscript that the call gave, if it gave any. A Slice is the whole axis.
    std::vector<ir::Expr> subscript;
    /// For each axis of that subscript, the loops that it names. Reads that vary with any other are left alone.
    std::vector<NameSet> named_loops;
    std::vector<std::string> sweep;
    std::optional<Names> outer;
    std::vector<std::string> axis_names;  ///< As requested; some may be empty.
    std::vector<std::string> default_axis_names;
    std::string tile_name;
    std::string default_tile_name;
    std::string instruction_id;
    std::string default_instruction_id;
    std::string tag;
    std::string space;
    bool takes_bounding_box = false;
    std::string within;
    std::vector<std::string>
        storage_axes;  ///< Default axis names or positions, in the order that the tile should have them.
    std::map<std::string, std::string> axis_tags;
    std::optional<Type> type;

    bool is_prefetch() const { return op == ir::Op::Element; }
    bool is_whole(std::size_t axis) const { return axis < subscript.size() && subscript[axis]->op == ir::Op::Slice; }
};

void stage(ir::Kernel& kernel, StagingRequest request, const Location& at);

}  // namespace polyc::transforms
