#pragma once

// Rows that a team uses more than once, and so reads only once, into its registers.

#include "autoschedule/mappings/threads.h"

namespace polyc::autoschedule {

struct HeldRow {
    std::string array;
    bool is_written = false;
    /// Whether each row starts at a multiple of a vector.
    bool is_aligned = false;
    std::int64_t cell_bytes = 0;
};

struct HeldRows {
    std::vector<HeldRow> rows;
    /// How many vectors the team's loops span in any call, with room to shift a row that is not aligned.
    std::int64_t vectors = 0;
};

/// How far some loops reach from 0 in any call, if that is known.
std::optional<std::int64_t> team_reach(const Parallelism& launch, const Inames& team);
/// Stages what the loops `sweep` use of it, and returns the loops of the copies.
Inames hold_in_registers(const Site& site, const HeldRow& row, const std::string& sweep);

/// The arguments of which several of the team's instructions use the same row, one for each iteration of the grid.
/// There are none if the rows have no known limit.
HeldRows find_held_rows(const Parallelism& launch, const Shape& shape);

/// Adds them to a layout whose `unrolled` steps span a row. False if its registers are too few.
bool make_room(ThreadLayout& layout, const HeldRows& held);

/// Stages them, and splits the team's loops and the copies alike, into `levels` and then vectors.
void hold_rows(const Site& site, const Shape& shape, const HeldRows& held, const Levels& levels);

}  // namespace polyc::autoschedule
