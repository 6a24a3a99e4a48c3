#pragma once

// Which loops of a launch are scans.

#include "autoschedule/parallelism.h"

namespace polyc::autoschedule {

/// What makes a loop a scan.
struct Scans {
    std::string loop;
    /// The parallel loops around all of the launch.
    Inames parallel;
    /// The statements whose reductions only gain or only lose values along it.
    Inames statements;
    /// The loops of those reductions, which then take one step for each of its own.
    Inames reduced;
    /// The variables that are recurrences along it. Each comes after those that its steps need.
    Inames recurrences;
    /// The arrays that it fills at a counter, one cell after another, so that no two iterations touch one cell.
    Inames packed;
    /// Whether it carries any other dependence, so that only one thread can run it.
    bool is_sequential = false;
    /// Whether the first iteration differs from the others, so that its block needs guards.
    bool starts_apart = false;
    /// The values in the tuples of all scans, and how many of those each iteration of the loop has.
    double components = 0;
    /// The cell at whose row the vectors along it are shifted, if they are.
    Expr shifted_at;

    std::vector<Literal> options() const {
        return shifted_at ? std::vector{named("align", shifted_at->name)} : std::vector<Literal>();
    }
};

std::vector<Scans> find_scans(const Parallelism& launch);

/// How often an instruction runs in one iteration of `loop` and of the loops `grid`.
double steps_inside(const Analysis& analysis, std::size_t index, const std::string& loop, const Inames& grid);

/// The loops around an instruction that are outside `loop`.
inline Inames loops_outside(const Instruction& instruction, const std::string& loop) {
    return {instruction.inames.begin(), std::ranges::find(instruction.inames, loop)};
}

}  // namespace polyc::autoschedule
