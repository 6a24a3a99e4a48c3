#pragma once

// From C to .knl text.

#include "import/c_tree.h"
#include "import/passes/passes.h"

namespace polyc::import {

/// Who calls the kernels. Users' calls rely on their arguments, while `polyc cc` writes each call with its kernel.
enum class Caller { User, Generated };

/// A kernel for each `#pragma scop` of the tree's candidates, or else one for the function that is meant. `file` and
/// `function`, which may be empty, are what the user asked for.
std::vector<Listing> import_c(CTree tree, const std::string& file, const std::string& function, Caller caller);

}  // namespace polyc::import
