#include "runtime/cuda_device.h"

#include "runtime/cuda_driver.h"
#include "support/text.h"

namespace polyc::runtime {

Gpu current_gpu() {
    using driver::api;
    driver::Device device = 0;
    api().current_device(&device);
    std::array<char, 256> name = {};
    api().device_name(name.data(), name.size() - 1, device);
    int l2_bytes = 0;
    int multiprocessors = 0;
    api().device_attribute(&l2_bytes, driver::DeviceAttribute::L2Bytes, device);
    api().device_attribute(&multiprocessors, driver::DeviceAttribute::Multiprocessors, device);
    return {std::string(trim(name.data())), static_cast<std::size_t>(l2_bytes), multiprocessors};
}

}  // namespace polyc::runtime
