#pragma once

// The .knl files of `--keep`. The kernel in one is always the C's, and the rest is the user's.

#include "cc/launch_code.h"

namespace polyc::cli {

/// Brings the file up to date, or makes it, and returns its text. Refuses schedules that cannot be used.
std::string keep_kernel(const std::filesystem::path& path, const Offload& offload, std::vector<Diagnostic>& report);

}  // namespace polyc::cli
