#pragma once

// The lines that stand for domains and an instruction: `make_einsum(...)` and `make_copy_kernel(...)`.

#include "parse/syntax.h"

namespace polyc::parse {

/// `call` is such a line, and `surroundings` has the blocks around it.
void add_generated(KernelSyntax& kernel, const ir::Expr& call, const Statement& surroundings = {});

/// Where an array's axis with a tag such as "f" or "N1" goes in memory, with 0 innermost.
int level_of(const std::string& tag, int axis, int rank);

}  // namespace polyc::parse
