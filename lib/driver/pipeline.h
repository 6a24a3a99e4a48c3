#pragma once

// The compiler from end to end.

#include "driver/launch/compiled.h"
#include "parse/syntax.h"

namespace polyc::driver {

/// From text to a kernel that has a meaning.
ir::Kernel make_unscheduled(const parse::KernelSyntax& syntax, const parse::Callees& callees = {});

/// A copy to apply transforms to, which remembers what it has to compute.
ir::Kernel start_schedule(const std::shared_ptr<const ir::Kernel>& kernel);

struct Lowered {
    schedule::Plan plan;
    codegen::Program program;
};

/// From a scheduled kernel with all of its types to the loop IR, or to a refusal of the schedule.
Lowered lower(ir::Kernel kernel, const codegen::Specialization& specialization);

/// The same, and on to CUDA or C text.
Compiled compile(ir::Kernel kernel, const codegen::Specialization& specialization);

}  // namespace polyc::driver
