#pragma once

#include "ir/kernel.h"

namespace polyc::driver {

/// The outputs of which every call writes each cell and reads none, so that a new one need not be cleared.
/// One for which that cannot be proved is left out.
NameSet overwritten_arrays(const ir::Kernel& kernel);

/// The outputs of which a call may read a value that was passed in. One for which that cannot be ruled out is among
/// them.
NameSet arrays_updated_in_place(const ir::Kernel& kernel);

}  // namespace polyc::driver
