#pragma once

#include <string>

namespace polyc::runtime {

/// The linker's hash of the library or program that holds polyc, as it was loaded. Empty if it was linked with none.
const std::string& build_id();

}  // namespace polyc::runtime
