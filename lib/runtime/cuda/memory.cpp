#include "runtime/cuda/cuda.h"
#include "runtime/cuda/driver.h"
#include "support/diagnostics.h"

namespace polyc::runtime {

using driver::address_of;
using driver::api;

namespace {

/// A graph would outlive the memory. The wait is what finds out that the stream is being captured.
driver::Address allocate_unpooled(std::size_t bytes, void* stream) {
    const driver::Result waited = api().synchronize.unchecked(stream);
    if (waited == driver::Result::ForbiddenInCapture)
        fail_environment("this GPU has no memory pools, so a graph can only capture a plan that is given a workspace");
    api().synchronize.check(waited);
    driver::Address address = 0;
    driver::unpooled_api().allocate(&address, bytes);
    return address;
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t bytes, void* stream) : bytes_(bytes), stream_(stream) {
    if (bytes == 0) return;
    // If this stream is not the one being captured, the allocation is none of that capture's business.
    const driver::RelaxedCapture relaxed;
    driver::Address address = 0;
    const driver::Result result = api().allocate.unchecked(&address, bytes, stream);
    if (result == driver::Result::NotSupported) {
        address = allocate_unpooled(bytes, stream);
        is_pooled_ = false;
    } else {
        api().allocate.check(result);
    }
    data_ = reinterpret_cast<void*>(address);
}

DeviceMemory::~DeviceMemory() {
    if (data_ == nullptr) return;
    const driver::RelaxedCapture relaxed;
    // These fail after a kernel's fault, which the next checked call reports, or once the driver has shut down.
    if (is_pooled_) {
        api().deallocate.unchecked(address_of(data_), stream_);
    } else {
        api().synchronize.unchecked(stream_);
        driver::unpooled_api().deallocate.unchecked(address_of(data_));
    }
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
