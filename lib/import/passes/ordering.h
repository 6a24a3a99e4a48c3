#pragma once

// The order of a kernel's lines means nothing, so C's has to be said with `id` and `dep`.

#include "import/program.h"

namespace polyc::import {

/// For each assignment that needs any, the fewest options that keep the program's order, such as `id=s1, dep=s0`.
std::map<const Statement*, std::string> ordering_options(const Program& program);

}  // namespace polyc::import
