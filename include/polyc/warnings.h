#pragma once

#include <polyc/error.h>

#include <functional>

namespace polyc {

using WarningHandler = std::function<void(const std::vector<Diagnostic>&)>;

/// Some warnings only arise when a call is compiled, such as that `auto_schedule` leaves the GPU idle. A process gives
/// each once, on standard error, or else to this handler, on whichever thread compiles. An empty one restores the
/// default.
POLYC_API void set_warning_handler(WarningHandler handler);

}  // namespace polyc
