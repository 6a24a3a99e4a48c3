#pragma once

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

/// Turns a checked plan into structured code.
Program lower(const schedule::Plan& plan, const Specialization& specialization);

}  // namespace polyc::codegen
