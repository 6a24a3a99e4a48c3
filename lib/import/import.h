#pragma once

// From C to .knl text.

#include "import/c_tree.h"
#include "import/passes/passes.h"

namespace polyc::import {

/// A kernel for each `#pragma scop` of the tree's candidates, or else one for the function that is meant. `file` and
/// `function`, which may be empty, are what the user asked for.
std::vector<Listing> import_c(CTree tree, const std::string& file, const std::string& function);

}  // namespace polyc::import
