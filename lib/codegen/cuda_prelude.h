#pragma once

#include <string>

namespace polyc::codegen {

/// The definitions of the `polyc::` helpers that `code` names, and of no others.
std::string prelude_for(const std::string& code);

}  // namespace polyc::codegen
