#pragma once

#include <polyc/warnings.h>

namespace polyc::driver {

/// Passes a warning and its notes to the handler, unless the process has had them before.
void warn_once(const std::vector<Diagnostic>& warning);

}  // namespace polyc::driver
