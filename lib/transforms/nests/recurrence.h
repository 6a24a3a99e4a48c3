#pragma once

// A recurrence with pivots, such as a factorization or a substitution. In step k it finishes the cells that have k on
// one of its pivot axes, and updates from those the cells that lie beyond k on all of them.

#include "transforms/nests/cell_nest.h"

namespace polyc::transforms {

struct Recurrence {
    /// One or two. Along any other axis, cells are independent.
    std::vector<std::size_t> pivot_axes;
    /// 1 if the pivot moves up those axes, and -1 if it moves down.
    std::int64_t direction = 1;
    /// Restated assignments that give cells their first values.
    std::vector<Instruction> beginnings;
    /// The restated instructions of a step, in their order. `nest_step` is the pivot. Of a reduction only the Update is
    /// left, and those of one form are one instruction.
    std::vector<Instruction> statements;
    /// Each reduction's cells, by the accumulator that its Update has.
    std::map<std::string, Set> accumulated_cells;

    /// How far a coordinate lies beyond another, in the direction of the pivot.
    Affine lead(const Affine& coordinate, const Affine& other) const { return (coordinate - other) * direction; }
};

/// Proves that blocks of any size keep each dependence, if the steps of a block run first on the cells that are inside
/// it on all pivot axes, then on those that are inside it on one, and then on the rest. Refuses any other nest.
Recurrence find_recurrence(const CellNest& nest);

}  // namespace polyc::transforms
