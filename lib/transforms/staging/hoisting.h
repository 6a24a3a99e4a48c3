#pragma once

#include "ir/kernel.h"

namespace polyc::transforms {

/// The loops of `user` that a copy cannot be hoisted out of, though its values do not depend on them. Each is around
/// one of the copy's `outer` loops, and holds other instructions too. To move it inside would take it away from those,
/// and its length has no bound by which to keep a copy of what it shares with them.
NameSet loops_that_stay_outside(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer,
                                const NameSet& sweep);

}  // namespace polyc::transforms
