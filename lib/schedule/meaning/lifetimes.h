#pragma once

// `<> t = a[i]` in a loop is a new t in each iteration. Without knowing that, t would conflict with itself, and no loop
// around it could be parallel. So each access to a temporary has a *version*: hidden leading subscripts that say which
// lifetime it means. Accesses conflict only if their versions agree, and storage may be reused between versions.
//
// A version here is the number of a group of accesses that pass values to each other, and then the inames of the loops
// that no value of that group crosses. Those inames are given as parts of the stamp.

#include "ir/accesses.h"

namespace polyc::schedule {

/// Refuses a read of a temporary that nothing can have written. The instructions must be stamped.
void assign_versions(ir::Kernel& kernel, const ir::AccessesByVariable& accesses);

/// Whether a read of an argument may find its cell as the call passed it. The instructions must be stamped.
bool may_read_unwritten(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses, const std::string& argument);

/// Warns of values that are overwritten before anything can read them, where that is unlikely to be meant.
/// The kernel must be unscheduled and stamped.
void warn_of_lost_values(ir::Kernel& kernel, const ir::AccessesByVariable& accesses);

}  // namespace polyc::schedule
