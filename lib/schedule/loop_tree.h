#pragma once

#include "ir/kernel.h"

namespace polyc::schedule {

struct LoopNode {
    enum class Kind { Root, Launch, Loop, Statement };

    Kind kind = Kind::Root;
    std::size_t index = 0;  ///< Of a Statement's instruction, or of a Launch.
    std::string iname;
    std::vector<LoopNode> body;
    // Barriers are marks and not nodes, so placing one moves nothing.
    bool has_barrier_before = false;
    bool has_barrier_at_end = false;
};

/// Nests and orders the instructions. An instruction's inames nest as it lists them, except that those on hardware
/// axes are no loops, and `ilp` and `vec` loops go innermost and are not shared. Instructions share any other loop
/// that they have in common, unless a dependency forces one of them out of it.
LoopNode build_loop_tree(const ir::Kernel& kernel);

/// The instructions under a node, in order.
std::vector<std::size_t> instructions_in(const LoopNode& node);

/// One level of the way from the root to a statement.
struct Step {
    LoopNode* parent;
    std::size_t position;
};
using Path = std::vector<Step>;

/// By instruction. They point into `root`.
std::vector<Path> paths_in(LoopNode& root, std::size_t instruction_count);
/// How many leading steps have the same parent.
std::size_t shared_steps(const Path& a, const Path& b);
/// When a statement runs: each loop's iname and each position on its path, to be compared lexicographically.
std::vector<ir::Expr> time_of(const Path& path);

}  // namespace polyc::schedule
