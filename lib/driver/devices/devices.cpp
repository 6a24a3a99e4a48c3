#include "driver/devices/devices.h"

namespace polyc::driver {

extern const Backend cuda_backend, cpu_backend, emu_backend, ref_backend;

std::span<const Backend* const> backends() {
    static constexpr std::array table = {&cuda_backend, &cpu_backend, &emu_backend, &ref_backend};
    return table;
}

const Backend& backend_of(Device device) {
    for (const Backend* backend : backends())
        if (backend->device == device) return *backend;
    refuse({}, cat("there is no device number {}", static_cast<int>(device)));
}

const Backend& backend_for(Device device, const Arguments& arguments) {
    if (device != Device::Auto) return backend_of(device);
    for (const Backend* backend : backends())
        if (backend->suits != nullptr && backend->suits(arguments)) return *backend;
    fail_internal("no device suits the call");
}

}  // namespace polyc::driver
