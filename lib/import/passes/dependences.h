#pragma once

// Pairs of instances of two accesses. Those of the second have a prime on their inames.

#include "import/program.h"

namespace polyc::import {

/// Those that may have the same subscripts.
Set conflicts(const Access& a, const Access& b);
/// Where `a` runs before `b`, or with `is_first` false, after it. Within one statement, `a` counts as first.
Set ordered(const Access& a, const Access& b, bool is_first);

}  // namespace polyc::import
