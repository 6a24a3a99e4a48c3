#include "runtime/cuda/device.h"

#include "runtime/cuda/cuda.h"
#include "runtime/cuda/driver.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

using driver::api;
using driver::DeviceAttribute;

std::string gpu_name(driver::Device device) {
    std::array<char, 256> name = {};
    api().device_name(name.data(), name.size() - 1, device);
    return std::string(trim(name.data()));
}

int gpu_attribute(driver::Device device, DeviceAttribute attribute) {
    int value = 0;
    api().device_attribute(&value, attribute, device);
    return value;
}

bool are_gpus_alike() {
    const auto model = [](int ordinal) {
        driver::Device device = 0;
        api().device_at(&device, ordinal);
        return cat("{} {}.{}", gpu_name(device), gpu_attribute(device, DeviceAttribute::CapabilityMajor),
                   gpu_attribute(device, DeviceAttribute::CapabilityMinor));
    };
    int count = 0;
    api().device_count(&count);
    for (int ordinal = 1; ordinal < count; ++ordinal)
        if (model(ordinal) != model(0)) return false;
    return true;
}

}  // namespace

Gpu current_gpu() {
    driver::Device device = 0;
    api().current_device(&device);
    return {gpu_name(device), static_cast<std::size_t>(gpu_attribute(device, DeviceAttribute::L2Bytes)),
            gpu_attribute(device, DeviceAttribute::Multiprocessors)};
}

int gpu_kind_for(const void* device_pointer) {
    try {
        static const bool are_alike = are_gpus_alike();
        return are_alike ? 0 : ContextScope(device_pointer).handle().device;
    } catch (const Error&) {
        return -1;
    }
}

}  // namespace polyc::runtime
