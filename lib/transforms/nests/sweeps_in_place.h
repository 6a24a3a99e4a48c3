#pragma once

// A sweep in place over two axes, perhaps in a loop over time: each cell needs new values of some neighbours, as in
// Gauss-Seidel or in a table of edit distances.

#include "transforms/nests/cell_nest.h"

namespace polyc::transforms {

struct SweepInPlace {
    /// One of its loops.
    struct Course {
        /// A coordinate, or the step.
        std::string name;
        Affine first;
        std::int64_t direction = 1;
        /// How far its last value is from its first.
        Affine length;

        Affine at(const Affine& position) const { return first + position * direction; }
    };

    /// Restated, with `nest_step` for the time if there is one.
    std::vector<Instruction> statements;
    std::optional<Course> time;
    std::array<Course, 2> axes;
    /// How far reads reach on each axis, in its direction.
    std::array<Interval, 2> margins;
    // No dependence goes back in `row + rows_per_step * step`, and each goes forward in the wave
    // `column + waves_per_row * row + waves_per_step * step`.
    std::int64_t rows_per_step = 0;
    std::int64_t waves_per_row = 0;
    std::int64_t waves_per_step = 0;

    /// The cells that a tile touches on each axis, from where it starts. A tile has these many steps, rows and waves.
    std::array<Interval, 2> box(std::int64_t steps, std::int64_t rows, std::int64_t waves) const;
};

/// Refuses any other nest.
SweepInPlace find_sweep_in_place(const CellNest& nest);

}  // namespace polyc::transforms
