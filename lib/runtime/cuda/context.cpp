#include <array>
#include <map>
#include <mutex>

#include "runtime/cuda/cuda.h"
#include "runtime/cuda/driver.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

using driver::api;
using driver::Context;
using driver::Device;
using driver::MemoryType;
using driver::PointerAttribute;
using driver::Result;

/// What is remembered about each device.
struct Devices {
    std::mutex mutex;
    std::map<Device, Context> primary_contexts;
    std::map<Device, std::string> archs;
};

Devices& devices() {
    // Never destroyed: the destructors of other static objects may still launch kernels.
    static auto* const known = new Devices;
    return *known;
}

Device device_at(int ordinal) {
    Device device = 0;
    api().device_at(&device, ordinal);
    return device;
}

Device current_device() {
    Device device = 0;
    api().current_device(&device);
    return device;
}

/// The context that the CUDA runtime, and so PyTorch, uses. It is never released, as that could destroy it.
Context primary_context(Device device) {
    const std::lock_guard lock(devices().mutex);
    Context& context = devices().primary_contexts[device];
    unsigned long long id = 0;
    // A device that was reset must be retained again.
    if (context == nullptr || api().context_id.unchecked(context, &id) != Result::Success) {
        const driver::RelaxedCapture relaxed;
        api().retain_primary_context(&context, device);
    }
    return context;
}

struct Allocation {
    Context owner = nullptr;  ///< Null for memory from a pool or from cuMemMap, which belongs to a device.
    MemoryType type = MemoryType::Unknown;
    unsigned is_managed = 0;
    int ordinal = 0;
};

Result query(const void* pointer, Allocation& allocation) {
    std::array attributes = {PointerAttribute::Owner, PointerAttribute::Type, PointerAttribute::IsManaged,
                             PointerAttribute::DeviceOrdinal};
    std::array<void*, 4> values = {&allocation.owner, &allocation.type, &allocation.is_managed, &allocation.ordinal};
    return api().pointer_attributes.unchecked(attributes.size(), attributes.data(), values.data(),
                                              driver::address_of(pointer));
}

void pop_context() {
    Context popped = nullptr;
    // This fails only once the driver has shut down, when there is nothing to restore.
    api().pop_context.unchecked(&popped);
}

Allocation allocation_of(const void* pointer, Context current) {
    Allocation allocation;
    Result result = query(pointer, allocation);
    // The query is allowed to need a context, though any will do.
    if (result == Result::InvalidContext && current == nullptr) {
        api().push_context(primary_context(device_at(0)));
        result = query(pointer, allocation);
        pop_context();
    }
    if (result == Result::InvalidValue) return {};
    api().pointer_attributes.check(result);
    return allocation;
}

Context context_for(const void* pointer, Context current) {
    if (pointer == nullptr) return current != nullptr ? current : primary_context(device_at(0));
    const Allocation allocation = allocation_of(pointer, current);
    if (allocation.type == MemoryType::Unknown)
        refuse({}, cat("the array at {} is said to be on the GPU, but that is not memory of a GPU", pointer));
    if (allocation.owner != nullptr) return allocation.owner;
    const Device device = device_at(allocation.type == MemoryType::OnDevice ? allocation.ordinal : 0);
    return current != nullptr && current_device() == device ? current : primary_context(device);
}

bool is_mapped_in_current_context(const void* pointer) {
    driver::Address mapped = 0;
    const driver::Address address = driver::address_of(pointer);
    return api().pointer_attribute.unchecked(&mapped, PointerAttribute::DeviceAddress, address) == Result::Success &&
           mapped == address;
}

}  // namespace

bool gpu_available() {
    static const bool available = [] {
        try {
            api();
            return true;
        } catch (const std::exception&) {
            return false;
        }
    }();
    return available;
}

ContextScope::ContextScope(const void* device_pointer) : first_pointer_(device_pointer) {
    Context current = nullptr;
    api().current_context(&current);
    handle_.context = context_for(device_pointer, current);
    api().context_id(handle_.context, &handle_.id);
    if (handle_.context != current) {
        api().push_context(handle_.context);
        pushed_ = true;
    }
    const Result result = api().current_device.unchecked(&handle_.device);
    if (result != Result::Success && pushed_) pop_context();
    api().current_device.check(result);
}

ContextScope::ContextScope(const ContextHandle& handle) : handle_(handle) {
    unsigned long long id = 0;
    if (api().context_id.unchecked(handle.context, &id) != Result::Success || id != handle.id)
        refuse({}, "the CUDA context that this was loaded in has been destroyed or reset");
    Context current = nullptr;
    api().current_context(&current);
    if (current == handle.context) return;
    api().push_context(handle.context);
    pushed_ = true;
}

ContextScope::~ContextScope() {
    if (pushed_) pop_context();
}

const std::string& ContextScope::arch() const {
    const std::lock_guard lock(devices().mutex);
    std::string& name = devices().archs[handle_.device];
    if (name.empty()) {
        int major = 0;
        int minor = 0;
        api().device_attribute(&major, driver::DeviceAttribute::CapabilityMajor, handle_.device);
        api().device_attribute(&minor, driver::DeviceAttribute::CapabilityMinor, handle_.device);
        name = cat("sm_{}{}", major, minor);
    }
    return name;
}

void ContextScope::check_reachable(const void* device_pointer, const std::string& name) const {
    if (device_pointer == nullptr) refuse({}, cat("'{}' is a null pointer", name));
    if (device_pointer == first_pointer_) return;
    const Allocation allocation = allocation_of(device_pointer, handle_.context);
    if (allocation.type == MemoryType::Unknown)
        refuse({}, cat("'{}' is said to be on the GPU, but {} is not memory of a GPU", name, device_pointer));
    if (allocation.owner == handle_.context || allocation.is_managed != 0) return;
    if (allocation.type == MemoryType::OnDevice) {
        if (device_at(allocation.ordinal) != handle_.device)
            refuse({},
                   cat("'{}' is on GPU {}, but the kernel runs on GPU {}", name, allocation.ordinal, handle_.device));
        if (allocation.owner == nullptr) return;
    }
    if (!is_mapped_in_current_context(device_pointer))
        refuse({}, cat("'{}' belongs to another CUDA context than the one that the kernel runs in", name));
}

}  // namespace polyc::runtime
