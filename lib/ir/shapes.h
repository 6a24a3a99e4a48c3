#pragma once

#include "ir/kernel.h"

namespace polyc::ir {

/// Lets the compiler rely on what every launch checks anyway: that no declared extent is negative.
void assume_declared_shapes(Kernel& kernel);

/// Gives each axis of an undeclared array argument the smallest extent that holds its subscripts. Where only the data
/// can tell, the extent becomes a new parameter.
void infer_shapes(Kernel& kernel);

}  // namespace polyc::ir
