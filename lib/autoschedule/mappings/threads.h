#pragma once

// What the families that only deal loops out to threads have in common: their choices, and the load that they make.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

/// How the loops of a launch are dealt out. Each thread runs through those that it does not name.
struct ThreadLayout {
    /// These have a part on the grid.
    Inames grid;
    // The loops on l.0 and on l.1, and the threads along each. No instruction is in two loops of one axis.
    Inames along_x;
    Inames along_y;
    std::int64_t x = 1;
    std::int64_t y = 1;
    /// Cells in a vector, along l.0.
    std::int64_t lanes = 1;
    /// How many steps along l.0 a thread has under way at once.
    std::int64_t unrolled = 1;
    /// How many blocks share each loop of the threads that is not in `grid`.
    std::int64_t sharing_blocks = 1;
    /// The arrays that a block reads once, and then holds.
    NameSet held;
    /// Those whose first two passes are one.
    NameSet merged;
    /// Short inner loops that are a thread's vectors.
    Inames in_vectors;
    /// Of a thread, if they are more than the fewest.
    std::int64_t registers = 0;
    /// The loop on l.2, and its threads.
    std::string along_z;
    std::int64_t z = 1;
    /// The loop that `unrolled` is of, if it is not along l.0.
    std::string unrolled_loop;
    /// The arrays of which a thread moves all that it uses at once, in vectors.
    NameSet tiled;
    /// The cell at whose row the vectors are shifted, if they are.
    Expr shifted_at;
    /// For some grid loops, how many iterations a thread takes side by side, with one load of what they share.
    std::map<std::string, std::int64_t> together;
};

Load load_of(const Parallelism& launch, const ThreadLayout& layout);

/// The least that the instructions could take on a GPU, if each access went to the cache.
double ideal_microseconds(const Analysis& analysis, Span span);

/// From the loop along which the arrays' cells are nearest to each other.
Inames in_memory_order(const Parallelism& launch, Inames loops);
/// A cell that runs along one of the loops in rows that do not start at whole vectors. One that is written comes
/// first. It is null if there is none.
Expr unaligned_row(const Parallelism& launch, const Inames& along, std::int64_t lanes);

/// `first` and up to two more of the candidates.
Inames grid_of(const Inames& candidates, const std::string& first);
/// The loops that threads could share, long ones first. With `is_along_warp`, those with fewer scattered accesses
/// before them.
Inames choose_team(const Parallelism& launch, const Inames& grid, bool is_along_warp);
double longest_of(const Parallelism& launch, const Inames& loops);
/// The cells of a vector. It is 1 unless there is much to do, and no long loop runs inside those `along`.
std::int64_t lanes_along(const Parallelism& launch, const Inames& along, const Inames& parallel);

inline Levels vector_level(std::int64_t lanes) {
    return lanes > 1 ? Levels{level(lanes, "vec")} : Levels();
}
inline Literal last_slab() {
    return named("slabs", std::pair(0, 1));
}

}  // namespace polyc::autoschedule
