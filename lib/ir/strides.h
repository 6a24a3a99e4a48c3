#pragma once

// Loops over every d-th value.

#include "ir/kernel.h"

namespace polyc::ir {

/// The values that differ from `offset` by a multiple of `step`.
struct Stride {
    std::int64_t step = 1;
    Affine offset;

    /// Where `name` is one of them.
    Set holds_for(const std::string& name) const;
    /// The first of them that is not below `low`.
    Expr first_from(const Expr& low) const;
};

/// A stride that `iname` keeps in all the instructions `members`. Its offset uses only the names that `is_known`
/// accepts.
Stride stride_of(const Kernel& kernel, const std::vector<std::size_t>& members, const std::string& iname,
                 const std::function<bool(const std::string&)>& is_known);

}  // namespace polyc::ir
