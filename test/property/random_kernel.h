#pragma once

// Random kernels that are valid for all sizes `n` and `m` from 0. Every value is a whole number that is not negative
// and that its type holds exactly, so a result is the same bit for bit in whatever order a reduction runs.

#include <cstdint>
#include <string>
#include <vector>

namespace polyc::property {

/// No array holds more, before or after a kernel runs.
constexpr int largest_cell = 100;
/// Loops that `n` or `m` bounds stay exact up to this size.
constexpr int largest_size = 140;

struct Sizes {
    int n = 0;
    int m = 0;
};

/// `per_n * n + per_m * m + constant`.
struct Extent {
    int per_n = 0;
    int per_m = 0;
    int constant = 0;

    int at(const Sizes& sizes) const { return per_n * sizes.n + per_m * sizes.m + constant; }
    bool is_constant() const { return per_n == 0 && per_m == 0; }
};

struct Loop {
    std::string iname;
    std::vector<std::string> outer;  ///< The loops around it.
    int low = 0;
    Extent end;  ///< No value reaches it.
    bool has_constant_length = false;
};

/// A read that a schedule could stage.
struct Use {
    std::string name;
    bool is_rule = false;
    std::vector<std::string> inames;  ///< The loops around it.
    std::string last_axis;            ///< The iname that staging makes for it.
};

/// An array argument whose last subscript runs along a loop.
struct Row {
    std::string array;
    std::string iname;
};

/// An instruction.
struct Line {
    std::string id;
    std::vector<std::string> inames;
    std::string target;  ///< The variable that it writes, if it has just one.
};

struct RandomKernel {
    std::string text;  ///< It is called `random`.
    std::vector<Loop> loops;
    std::vector<Use> uses;
    std::vector<Row> rows;
    std::vector<Line> lines;
};

RandomKernel random_kernel(std::uint64_t seed);

}  // namespace polyc::property
