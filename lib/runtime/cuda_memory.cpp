#include "runtime/cuda.h"
#include "runtime/cuda_driver.h"

namespace polyc::runtime {

using driver::address_of;
using driver::api;

DeviceMemory::DeviceMemory(std::size_t bytes, void* stream) : bytes_(bytes), stream_(stream) {
    if (bytes == 0) return;
    // If this stream is not the one being captured, the allocation is none of that capture's business.
    const driver::RelaxedCapture relaxed;
    driver::Address address = 0;
    api().allocate(&address, bytes, stream);
    data_ = reinterpret_cast<void*>(address);
}

DeviceMemory::~DeviceMemory() {
    if (data_ == nullptr) return;
    const driver::RelaxedCapture relaxed;
    // This fails after a kernel's fault, which the next checked call reports, or once the driver has shut down.
    api().deallocate.unchecked(address_of(data_), stream_);
}

void* DeviceMemory::data() const {
    return data_;
}

void DeviceMemory::upload(const void* host) {
    if (bytes_ > 0) api().copy_to_device(address_of(data_), host, bytes_, stream_);
}

void DeviceMemory::download(void* host) const {
    if (bytes_ > 0) api().copy_to_host(host, address_of(data_), bytes_, stream_);
    synchronize(stream_);
}

void synchronize(void* stream) {
    api().synchronize(stream);
}

}  // namespace polyc::runtime
