#pragma once

#include <vector>

#include "runtime/system/shared_library.h"

namespace polyc::runtime {

/// The files that may be an NVRTC, in the order to try them.
std::vector<std::string> nvrtc_candidates();

/// Loads one of them with its builtins. The result is false if it is not there, unless the user has named it.
SharedLibrary open_nvrtc(const std::string& file);

/// Fails with the ways to install it.
[[noreturn]] void fail_for_want_of_nvrtc();

/// All that steers that search, so that its result can be remembered without loading anything. It is fixed before
/// polyc loads an NVRTC, which would change it.
const std::string& describe_nvrtc_search();

}  // namespace polyc::runtime
