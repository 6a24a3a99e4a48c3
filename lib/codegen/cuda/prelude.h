#pragma once

#include <string>

namespace polyc::codegen {

/// The definitions of the `polyc::` helpers that `code` names, and of no others.
std::string prelude_for(const std::string& code, std::string last_piece = "");

/// Generated text less its prelude, so that several can share one.
std::string without_prelude(std::string text);

}  // namespace polyc::codegen
