#pragma once

// What the warps of a function do, found by following some or all of them through the loop IR.

#include "codegen/loop_ir/loop_ir.h"
#include "explain/tracing/requests.h"

namespace polyc::explanation {

enum class AccessKind { Load, Store, Atomic };

/// The sums over all copies of one access in the user's text.
struct AccessTrace {
    ir::Expr cell;  ///< As one of the copies has it.
    AccessKind kind = AccessKind::Load;
    Level level = Level::Global;
    double requests = 0;
    /// As in a `Cost`.
    double cost = 0;
    double least_cost = 0;
    /// What the lanes ask for, by the bytes that each moves at once.
    std::map<std::int64_t, double> bytes_by_width;
    Request worst;
    std::int64_t worst_cost = 0;
    bool has_data_address = false;
    bool has_data_condition = false;

    double bytes() const;
    /// The one that moves most bytes.
    std::int64_t width() const;
};

/// A condition, or the end of a loop.
struct BranchTrace {
    std::string text;
    Location where;
    double runs = 0;
    double divergent_runs = 0;
    bool depends_on_data = false;
};

inline double block_count(const std::array<std::int64_t, 3>& grid) {
    return static_cast<double>(grid[0]) * static_cast<double>(grid[1]) * static_cast<double>(grid[2]);
}

/// Sums over all launches of the function.
struct Trace {
    double launches = 0;
    double blocks = 0;
    std::array<std::int64_t, 3> largest_grid = {};
    double barriers = 0;  ///< One for each block that meets one.
    /// Over all statements that do work: how many lanes were active, and how many a full warp would have had.
    double active_lanes = 0;
    double lanes = 0;
    /// What the tensor cores do, padding included, by the type of the factors. A term is two operations.
    std::map<Type, double> tensor_operations;
    /// The bytes of each array that the copy engine moves.
    std::map<std::string, double> box_loads;
    std::map<std::string, double> box_stores;
    std::vector<AccessTrace> accesses;
    std::vector<BranchTrace> branches;
    bool is_sampled = false;
    /// Each loop that data bound counts as one turn.
    bool has_data_loops = false;

    double idle_share() const { return lanes > 0 ? 1 - active_lanes / lanes : 0; }
};

/// One for each function of the program. A global array starts a sector, unless the program knows it to be misaligned.
std::vector<Trace> trace_program(const codegen::Program& program, const ir::Values& sizes);

}  // namespace polyc::explanation
