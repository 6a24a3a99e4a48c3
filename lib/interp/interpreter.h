#pragma once

// The `ref` device. It shares the language's rules with the compiler, and nothing of scheduling or code generation.

#include "ir/kernel.h"

namespace polyc::interp {

struct Inputs {
    /// Dense, in host memory.
    std::map<std::string, void*> arrays;
    /// As literals of the arguments' types.
    std::map<std::string, ir::Expr> scalars;
    Type iname_type = Type::I32;
};

/// Runs an unscheduled kernel whose variables all have types. Refuses a subscript that is out of range, a division of
/// integers by zero, and a read of a temporary that was not written.
void interpret(const ir::Kernel& kernel, const Inputs& inputs);

}  // namespace polyc::interp
