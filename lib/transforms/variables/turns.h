#pragma once

// The dependencies by which temporaries take turns in one storage.

#include "ir/kernel.h"

namespace polyc::transforms {

/// Makes the writers of `later` wait for the users of `earlier`. False, and no change, if dependencies forbid that.
bool order_users(ir::Kernel& kernel, const std::string& earlier, const std::string& later);

/// Calls `add`, which adds dependencies, and sorts the instructions. If those go against the turns that tiles of one
/// name take, the tiles take new turns. One that then cannot gets storage of its own, with a warning at `at`.
void add_dependencies(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& add, const Location& at);

}  // namespace polyc::transforms
