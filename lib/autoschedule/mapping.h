#pragma once

// How the loops of one launch go to blocks and threads.

#include <limits>

#include "autoschedule/analysis.h"
#include "target/cards.h"

namespace polyc::autoschedule {

/// How much a plan may try. Each includes those before it.
enum class Ambition {
    Points,   ///< Threads that never meet.
    Teams,    ///< Threads that share inner loops, and loops that are skewed or fused.
    Staging,  ///< Vectors and tiles.
    TensorCores,
};

struct Mapping {
    enum class Kind {
        Points,       ///< A thread for each iteration of the grid loops. With none, one thread.
        Rows,         ///< A team along l.0 for each.
        Columns,      ///< Neighbours in the first grid loop along l.0, and a team along l.1 for each.
        Blocks,       ///< A long reduction over `y` blocks along g.0, whose parts a second launch combines.
        Squares,      ///< As Points, where a read runs along the second grid loop: each thread turns a square.
        Tiles,        ///< A contraction over the first two grid loops, through shared memory and registers.
        TensorCores,  ///< The same with `y` rows of the first and `x` columns of the second in a block.
        Windows,      ///< The same for a sum over several loops. See recipes/window_products.h.
        Cores,  ///< For a CPU: `x` iterations of the grid loop at a time on a core, and the team's loops in lanes.
    };

    Kind kind = Kind::Points;
    /// The loops whose iterations are independent, up to three.
    Inames grid;
    /// The inner loops that a team shares; no instruction is in two. For Tiles, the reduction's.
    Inames team;
    /// Threads along l.0 and l.1. For Tiles, a thread's cells along the first two grid loops.
    std::int64_t x = 1;
    std::int64_t y = 1;
    /// Cells in a vector, along the loops on l.0.
    std::int64_t lanes = 1;
    double microseconds = std::numeric_limits<double>::infinity();
    /// For the products, how many steps of the reduction one holds.
    std::int64_t depth = 1;
    /// For TensorCores, how many blocks a multiprocessor works through.
    double waves = 1;
};

/// The fastest that the estimates can find, for instructions that the host runs inside the loops `host`.
Mapping choose_mapping(const Analysis& analysis, Span span, const Inames& host, Ambition ambition);

/// Whether an instruction's only access to an array reads along the second grid loop, and across the first.
bool is_read_across(const Analysis& analysis, const ir::Access& access, const Inames& grid);

/// The least that any mapping could take.
double ideal_microseconds(const Analysis& analysis, Span span);

std::int64_t power_of_two_above(double count);

}  // namespace polyc::autoschedule
