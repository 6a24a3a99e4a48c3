#pragma once

#include "runtime/shared_library.h"

namespace polyc::runtime {

/// Finds and loads NVRTC, or fails with the ways to install it.
SharedLibrary open_nvrtc();

/// All that steers that search, so that its result can be remembered without loading anything.
std::string describe_nvrtc_search();

}  // namespace polyc::runtime
