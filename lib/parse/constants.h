#pragma once

#include "ir/expr.h"

namespace polyc::parse {

/// Does the arithmetic between literals, as Python would. Refuses an integer that needs more than 64 bits.
ir::Expr fold_constants(const ir::Expr& node);

}  // namespace polyc::parse
