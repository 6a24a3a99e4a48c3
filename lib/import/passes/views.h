#pragma once

// A flat subscript that is linear in the inames is a cell of an array with strides: `a[i * lda + j]` is `a[i, j]` with
// the strides `lda` and 1. That needs no proof, since each launch checks that an output does not overlap itself.

#include "import/program.h"

namespace polyc::import {

/// Gives a pointer a shape and strides, and returns the new subscripts of each access. Nothing if it has no such form.
std::optional<std::vector<std::vector<Expr>>> give_strides(Program& program, const std::string& array,
                                                           const std::vector<Access>& accesses);

}  // namespace polyc::import
