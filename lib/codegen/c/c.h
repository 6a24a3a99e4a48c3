#pragma once

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

struct CSource {
    /// C11 with the extensions that GCC and Clang share, and OpenMP. One function runs all of the launches.
    std::string text;
    /// The function that takes a pointer to each argument's value, and returns null or what went wrong.
    std::string entry_point;
};

/// Of a program that was lowered for a CPU.
CSource print_c(const Program& program);

}  // namespace polyc::codegen
