#pragma once

// How a scheduled kernel runs: its launches, loops, storage and barriers.

#include <memory>

#include "ir/accesses.h"
#include "schedule/loop_tree.h"
#include "target/target.h"

namespace polyc::schedule {

/// A number for each hardware axis: the grid's three, then the block's.
constexpr std::size_t axis_count = 6;
constexpr std::size_t first_thread_axis = 3;
inline std::size_t axis_of(const ir::Tag& tag) {
    return static_cast<std::size_t>(tag.axis) + (tag.kind == ir::Tag::Kind::Thread ? first_thread_axis : 0);
}

struct Launch {
    /// Those of the block are constants. Those of the grid may be 0 or negative, and then nothing is launched.
    std::array<ir::Expr, axis_count> extents;
    /// An iname on an axis is the index along that axis plus its base.
    std::map<std::string, ir::Expr> bases;
    /// The loops around it, which the host runs.
    std::vector<std::string> host_inames;
    /// Whether all the blocks along g.0, whose number is then a constant, are one cluster.
    bool is_clustered = false;

    std::int64_t cluster_blocks() const { return is_clustered ? extents[0]->integer : 1; }
    bool uses(std::size_t axis) const { return !is_integer(extents[axis], 1); }
    std::int64_t threads(std::size_t thread_axis) const { return extents[first_thread_axis + thread_axis]->integer; }
    std::int64_t block_size() const { return threads(0) * threads(1) * threads(2); }
};

struct Placement {
    Path path;
    std::size_t launch = 0;
    /// Its iname on each axis, or nothing.
    std::array<std::string, axis_count> axes;
};

/// Two statements whose threads must meet at a barrier between them.
struct Hazard {
    std::size_t first;
    std::size_t second;
    /// The step of their paths whose loop moves on between the two. Nothing if they are in the same iteration.
    std::optional<std::size_t> carried_by;
    std::string array;
};

/// The instructions that run ahead of the others, in threads of their own. See schedule/pipeline.h.
struct Pipeline {
    ir::PipelineWish wish;
    std::size_t launch = 0;
    const LoopNode* loop = nullptr;
    std::set<std::size_t> producers;
};

struct Plan {
    /// Its temporaries have their address spaces and shapes. Their subscripts address that storage, and the subscripts
    /// that the user wrote have moved to the end of their versions.
    ir::Kernel kernel;
    /// Whose limits it keeps.
    Target target;
    Set context;  ///< Its assumptions.
    /// Holds launches, and host loops around launches.
    std::unique_ptr<LoopNode> root;
    std::vector<Launch> launches;
    std::vector<Placement> placements;  ///< By instruction.
    ir::AccessesByVariable accesses;
    ir::AccessesByVariable bundles;  ///< The same, for questions about pairs. See bundles.h.
    std::vector<Hazard> hazards;
    /// For each temporary, how many of the last parts of its version are the subscripts that the user wrote.
    std::map<std::string, std::size_t> written_ranks;
    /// The temporaries with a value that outlives an iteration of a loop that is around all their accesses.
    NameSet carried;
    std::vector<Pipeline> pipelines;

    /// Whether the slots of a pipeline's ring, and not barriers, order the accesses to a tile.
    bool is_in_ring(const std::string& tile) const {
        return any_of(pipelines, [&](const Pipeline& one) { return one.wish.tiles.contains(tile); });
    }
    /// Lists `accesses` and `bundles` anew, after a change to the kernel.
    void find_accesses();
    /// Whether an instruction runs at every index of an axis on which it has no iname, and not only at index 0.
    bool runs_all_along(std::size_t instruction, std::size_t axis) const;
    /// Whether it is a copy from global to local memory that is only started, and ends at the next barrier.
    bool is_asynchronous(const ir::Instruction& instruction) const;
    /// The thread axes, from 0 to 2, over which the reduction that has this accumulator is spread.
    std::vector<std::size_t> reduction_axes(const std::string& accumulator) const;
    /// Whether it is also spread over the blocks of a cluster, which then combine their parts as threads do.
    bool reduces_across_cluster(const std::string& accumulator) const;
    bool is_all_reduce(const std::string& accumulator) const {
        return !reduction_axes(accumulator).empty() || reduces_across_cluster(accumulator);
    }
};

/// Plans a kernel whose variables have their types. Refuses what the hardware cannot do. The plan is not yet checked.
Plan make_plan(ir::Kernel kernel, const Target& target = {});

/// Its storage, its hazards and its tree, for people.
std::string dump(const Plan& plan);

}  // namespace polyc::schedule
