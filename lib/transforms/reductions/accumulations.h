#pragma once

#include "ir/kernel.h"

namespace polyc::transforms {

/// Which operand is the term, if it has the form `c = c + term`, `c = term + c` or `c = c - term`.
std::optional<std::size_t> side_of_term(const ir::Instruction& instruction);

}  // namespace polyc::transforms
