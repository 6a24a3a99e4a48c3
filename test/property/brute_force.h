#pragma once

// Whether a schedule of a small affine kernel is legal, found by listing every iteration. It shares no code with the
// compiler.

#include <map>
#include <string>
#include <vector>

namespace polyc::property {

struct Linear {
    std::map<std::string, int> terms;
    int constant = 0;
};

struct Cell {
    std::string array;
    std::vector<Linear> subscripts;
};

struct AffineLoop {
    std::string iname;
    int low = 0;
    int high = 0;
    Linear limit;  ///< The loop skips the values at which this is negative.
};

struct AffineStatement {
    std::vector<AffineLoop> loops;  ///< Neighbours that start with the same inames share those loops.
    Linear condition;               ///< It runs where this is not negative.
    Cell written;
    std::vector<Cell> read;
    int launch = 0;  ///< How many gbarriers come before it.
};

/// An iname after the splits.
struct Digit {
    enum class Kind { Whole, Outer, Inner };

    std::string name;
    std::string iname;
    Kind kind = Kind::Whole;
    int length = 1;  ///< Of the split.
    std::string tag;
};

struct AffineCase {
    std::vector<AffineStatement> statements;  ///< Each depends on the one before it.
    std::vector<Digit> digits;                ///< In the order that they nest.
};

enum class Verdict { Legal, Reversed, AcrossBlocks, Simultaneous };

/// The first fault among all pairs of iterations that touch one cell, one of them writing.
Verdict enumerate_pairs(const AffineCase& scheduled);

}  // namespace polyc::property
