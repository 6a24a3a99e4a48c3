#pragma once

#include "driver/calls/call.h"

namespace polyc {

struct PlanAccess {
    /// `free_scalars` are those that a launch may change.
    static Plan make(std::shared_ptr<const driver::PreparedCall> call, const Arguments& arguments,
                     std::shared_ptr<const ir::Kernel> kernel, const NameSet& free_scalars);
};

}  // namespace polyc
