#pragma once

// What a schedule asks of the machine. None of it changes a value.

#include "ir/expr.h"

namespace polyc::ir {

/// What `prefetch_to_cache` asks for.
struct CachePrefetch {
    NameSet arrays;
    std::int64_t distance = 0;  ///< In bytes of those arrays.
    Location where;
};

struct PipelineWish {
    NameSet tiles;
    std::string iname;
    std::int64_t stages = 0;
    bool may_use_copy_engine = true;
    Location where;
};

struct BlockOrder {
    std::int64_t band = 0;             ///< How many blocks along g.0 go across g.1 together; 0 for all of them.
    std::int64_t resident_blocks = 0;  ///< How many are launched for each multiprocessor; 0 for the whole grid.
    bool is_paired = false;            ///< A block takes one from the end of g.0, and then one from its start.
    Location where;
};

/// What `run_ahead` asks for.
struct EarlyProducts {
    bool crosses_turns = true;  ///< A turn's first product starts before the last one of the turn before.
    Location where;
};

struct HardwareWishes {
    CachePrefetch cache_prefetch;
    std::vector<PipelineWish> pipelines;
    /// By an iname of the grid.
    std::map<std::string, BlockOrder> block_orders;
    /// By an iname on g.0, the call that makes its blocks a cluster.
    std::map<std::string, Location> clusters;
    /// By array or by tile, the call that asks.
    std::map<std::string, Location> bulk_stores;
    std::map<std::string, Location> swizzles;
    std::map<std::string, EarlyProducts> early_products;  ///< By the iname of their loop.

    bool copies_boxes() const { return !pipelines.empty() || !bulk_stores.empty(); }

    void rename_array(const std::string& old_name, const std::string& name) {
        if (cache_prefetch.arrays.erase(old_name) > 0) cache_prefetch.arrays.insert(name);
        if (const auto entry = bulk_stores.extract(old_name)) bulk_stores.emplace(name, entry.mapped());
    }
};

}  // namespace polyc::ir
