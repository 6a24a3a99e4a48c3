#pragma once

// What `import_c` does to a program, in this order.

#include "import/program.h"

namespace polyc::import {

/// Gives each unrelated use of a scalar a temporary of its own, so that it can be private to its iteration. Removes
/// what nothing reads, and refuses a read that nothing has set.
void separate_scalars(Program& program);
void remove_unused(Program& program);

/// Gives each pointer the axes that its subscripts suggest, and assumes the sizes that keep all subscripts in bounds.
void infer_shapes(Program& program);

/// Takes accumulations out of their loops, as reductions, wherever the dependences allow.
void form_reductions(Program& program);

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
