#pragma once

// Arrays as C passes them: somewhere in a flat buffer, or not at all.

#include "ir/kernel.h"

namespace polyc::ir {

/// How long a buffer must be to hold an array.
Expr buffer_cells(const Variable& array);

struct Demand {
    Expr condition;
    std::string failure;
};
/// What declared strides must meet at a launch.
std::vector<Demand> demands_on_strides(const Variable& array, bool is_written);

/// The array in a formula that is `given(ARRAY)`. Else empty.
std::string array_asked_for(const Variable& size);
/// The size that says whether an array was given. Empty if it must be.
std::string presence_of(const Kernel& kernel, const std::string& array);

}  // namespace polyc::ir
