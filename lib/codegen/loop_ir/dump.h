#pragma once

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

/// The loop IR as text, for people and for the golden files in test/codegen. It is the same for every back end.
std::string dump(const Program& program);

}  // namespace polyc::codegen
