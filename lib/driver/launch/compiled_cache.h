#pragma once

#include "driver/launch/compiled.h"

namespace polyc::driver {

/// What this build of polyc left in the disk cache under `key`, or else `make()`, which is then left there.
Compiled cached_or(const std::string& key, const std::function<Compiled()>& make);

}  // namespace polyc::driver
