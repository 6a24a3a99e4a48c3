#pragma once

// Gives what transforms have substituted the types of what it replaced. See ir/types/origins.h.

#include "ir/kernel.h"

namespace polyc::ir {

/// The kernel's unscheduled kernel must have its types. Its own tiles need none yet.
void pin_stand_ins(Kernel& kernel, Type iname_type);

/// A tile of float literals is f64 at first. This makes it f32 where all of its readers take it as that.
void narrow_tiles_of_literals(Kernel& kernel, Type iname_type);

}  // namespace polyc::ir
