#pragma once

// The table of devices.

#include "driver/calls/backend.h"

namespace polyc::driver {

/// In the order in which `Device::Auto` tries them.
std::span<const Backend* const> backends();

/// Refuses Auto, and a number that is no device's.
const Backend& backend_of(Device device);
/// The same, but Auto stands for the first that suits the call.
const Backend& backend_for(Device device, const Arguments& arguments);

}  // namespace polyc::driver
