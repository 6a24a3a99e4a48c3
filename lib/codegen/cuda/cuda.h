#pragma once

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

struct CudaSource {
    /// Needs no header. Each function awaits the previous launch itself, so it may be started early.
    std::string text;
    /// The names of its `extern "C"` functions, in the order of the program's.
    std::vector<std::string> entry_points;
};

CudaSource print_cuda(const Program& program);

}  // namespace polyc::codegen
