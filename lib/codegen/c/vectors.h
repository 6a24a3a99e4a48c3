#pragma once

#include "codegen/c/expressions.h"

namespace polyc::codegen {

/// A SIMD loop as one statement on the vector types of GCC and Clang. Any part of its value that has no such form is
/// computed lane by lane, into a vector. Nothing if that is all of it.
std::optional<std::string> print_simd_loop(const For& loop, CExpressions& scalars);

}  // namespace polyc::codegen
