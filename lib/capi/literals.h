#pragma once

// Arrays of polyc_literal, as the trees that the parser gives for a schedule's arguments.

#include <polyc/polyc_c.h>

#include "ir/expr.h"

namespace polyc::capi {

/// One tree for each argument or keyword. Refuses one that is nested more than `deepest` levels.
std::vector<ir::Expr> read_literals(const polyc_literal* literals, std::size_t count, std::size_t deepest);

}  // namespace polyc::capi
