#pragma once

// The compiler from end to end.

#include "codegen/cuda.h"
#include "parse/syntax.h"

namespace polyc::driver {

/// From text to a kernel that has a meaning.
ir::Kernel make_unscheduled(const parse::KernelSyntax& syntax);

/// A copy to apply transforms to, which remembers what it has to compute.
ir::Kernel start_schedule(const std::shared_ptr<const ir::Kernel>& kernel);

struct Compiled {
    codegen::Program program;
    codegen::CudaSource source;
};

/// From a scheduled kernel with all of its types to CUDA text, or to a refusal of the schedule.
Compiled compile(ir::Kernel kernel, const codegen::Specialization& specialization);

/// Refuses a program whose blocks need more shared memory than `arch` has.
void check_shared_memory(const codegen::Program& program, const std::string& arch);

}  // namespace polyc::driver
