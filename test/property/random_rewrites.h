#pragma once

// The calls of a random schedule that do more than split, tag and stage.

#include "property/dice.h"
#include "property/random_kernel.h"

namespace polyc::property {

/// Calls that regroup loops and instructions. It updates the loops of `kernel` to match.
std::vector<std::string> random_opening(Dice& dice, RandomKernel& kernel);

/// A temporary that a schedule has made.
struct Tile {
    std::string name;
    int rank = 1;  ///< At most.
};

/// Calls that order instructions and lay out temporaries.
std::vector<std::string> random_ending(Dice& dice, const RandomKernel& kernel, std::vector<Tile> tiles);

}  // namespace polyc::property
