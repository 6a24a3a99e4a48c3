#pragma once

// A stencil in a loop over time. Each step is some sweeps over the same cells, and each sweep reads what the loop
// writes only at constant distances from its own cell.

#include "transforms/nests/cell_nest.h"

namespace polyc::transforms {

struct Stencil {
    struct Read {
        std::string variable;
        std::vector<std::int64_t> distance;
    };
    struct Sweep {
        /// Restated, with `nest_step` for the time.
        Instruction instruction;
        /// Of what the loop writes, each once.
        std::vector<Read> reads;
    };

    std::vector<Sweep> sweeps;
    Affine first_step;
    Affine last_step;
    /// By array, the cells that each step writes.
    std::map<std::string, Set> written;
    /// The arrays in which a step needs what the one before it has left.
    NameSet carried;

    std::vector<Instruction> instructions() const { return mapped(sweeps, &Sweep::instruction); }
    /// On each axis, how far around some cells the sweeps must run, to get those right after so many steps.
    std::vector<Interval> halo(std::int64_t steps) const;
    /// How far reads reach on each axis.
    std::vector<Interval> margins() const;
};

/// Proves that each sweep may run on all of its cells at once. Refuses any other nest.
Stencil find_stencil(const CellNest& nest);

}  // namespace polyc::transforms
