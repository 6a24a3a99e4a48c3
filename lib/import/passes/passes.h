#pragma once

// What `import_c` does to a program, in this order.

#include "import/program.h"

namespace polyc::import {

/// Gives each unrelated use of a scalar a temporary of its own, so that it can be private to its iteration. Removes
/// what nothing reads, and refuses a read that nothing has set.
void separate_scalars(Program& program);
void remove_unused(Program& program);

/// Frees the turns of loops from scalars that only hold the previous turn's value, or keep the last one's.
void untie_turns(Program& program);

/// Splits a statement by the flags that choose its subscripts, and a loop over `rows * columns` into two.
void expose_rows(Program& program);

/// Gives each pointer the axes that its subscripts suggest, and assumes the sizes that keep all subscripts in bounds.
void infer_shapes(Program& program);

/// Each output and input that C may be given one pointer for, with the result that a copy of the input gives.
using Aliases = std::vector<std::pair<std::string, std::string>>;
Aliases possible_aliases(const Program& program);

/// Takes accumulations out of their loops, as reductions, wherever the dependences allow.
void form_reductions(Program& program);

/// The same for the search of the turn with the highest or the lowest value.
void find_extremes(Program& program);

/// Declares those that are still possible, now that reductions have moved.
void allow_aliases(Program& program, const Aliases& as_written);

/// Tests again what a condition on data says of the inames, in each arm whose subscripts rely on it.
void repeat_guards(Program& program);

/// Outside `for` blocks, an instruction that reads a scalar is in the loops that all its writers are in. So each scalar
/// that is read there gets a writer there.
void set_outside_loops(Program& program);

struct Listing {
    std::string text;
    std::vector<Location> origins;  ///< For each line of the text, the C that it comes from.
    std::string schedule;
    std::map<std::string, HostValue> arguments;
    std::vector<HostValue> checks;
    std::vector<HostValue> epilogue;
};
Listing print_kernel(Program program);

/// The order of a kernel's lines means nothing, so C's has to be said with `id` and `dep`.
/// For each assignment that needs any, the fewest options that keep the program's order, such as `id=s1, dep=s0`.
std::map<const Statement*, std::string> ordering_options(const Program& program);

}  // namespace polyc::import
