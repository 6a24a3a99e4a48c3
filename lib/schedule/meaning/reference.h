#pragma once

// What an unscheduled kernel means.

#include "ir/kernel.h"

namespace polyc::schedule {

/// Puts a new kernel's instructions in order, stamps them, versions its temporaries, and refuses it if it has no
/// single meaning. Every schedule is later checked against those stamps and versions.
ir::Kernel define_meaning(ir::Kernel kernel);

/// Refuses a subscript that is sure to leave its array for some parameters.
void check_subscripts(const ir::Kernel& kernel);
/// `define_meaning` lets a subscript pass that leaves an array of a fixed size only at some sizes, and notes a hazard
/// whose origin is Shape. This refuses it, unless the kernel's assumptions by now rule those sizes out.
void check_deferred_subscripts(const ir::Kernel& kernel);

}  // namespace polyc::schedule
