#pragma once

#include "runtime/shared_library.h"

namespace polyc::runtime {

/// Finds and loads NVRTC, or fails with the ways to install it.
SharedLibrary open_nvrtc();

}  // namespace polyc::runtime
