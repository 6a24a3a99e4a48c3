// A stand-in for libcuda with two GPUs, which cuda_test.cpp builds. It runs no kernels, but insists on the driver's
// rules about contexts, stream capture and shared memory.

#include "mock_libcuda.h"

using polyc::runtime::test::MockAllocation;
using polyc::runtime::test::MockContext;
using polyc::runtime::test::MockDriver;
using Address = unsigned long long;
using Size = decltype(sizeof 0);

namespace {

enum Result { success = 0, invalid_value = 1, invalid_context = 201, invalid_handle = 400, capture_unsupported = 900 };

/// Also serves as the handle of its functions.
struct Module {
    unsigned long long context_id;
    int max_dynamic_shared;
};

MockDriver mock;
MockContext* stack[8];
Module modules[32];

MockContext* current() {
    return mock.stack_depth > 0 ? stack[mock.stack_depth - 1] : nullptr;
}

const MockAllocation* allocation_at(Address address) {
    for (const auto& allocation : mock.allocations)
        if (reinterpret_cast<Address>(&allocation) == address) return &allocation;
    return nullptr;
}

Result needs_context() {
    return current() != nullptr ? success : invalid_context;
}

template <class T, class Value>
Result give(T* result, Value value) {
    *result = value;
    return success;
}

}  // namespace

extern "C" {

MockDriver* mock_driver() {
    return &mock;
}

Result cuInit(unsigned) {
    return success;
}
Result cuGetErrorName(int error, const char** name) {
    return give(name, error == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_OTHER");
}
Result cuGetErrorString(int, const char** text) {
    return give(text, "from the mock");
}
Result cuDeviceGetCount(int* count) {
    return give(count, 2);
}
Result cuDeviceGet(int* device, int ordinal) {
    return give(device, ordinal);
}
Result cuDeviceGetAttribute(int* value, int attribute, int device) {
    return give(value, attribute == 75 ? 9 - device : 0);
}
Result cuDevicePrimaryCtxRetain(MockContext** context, int device) {
    return give(context, &mock.primary[device]);
}
Result cuCtxGetCurrent(MockContext** context) {
    return give(context, current());
}
Result cuCtxGetDevice(int* device) {
    return current() != nullptr ? give(device, current()->device) : invalid_context;
}
Result cuCtxGetId(MockContext* context, unsigned long long* id) {
    return give(id, context->id);
}
Result cuCtxPushCurrent_v2(MockContext* context) {
    return give(&stack[mock.stack_depth++], context);
}
Result cuCtxPopCurrent_v2(MockContext** context) {
    return give(context, stack[--mock.stack_depth]);
}
Result cuStreamSynchronize(void*) {
    return needs_context();
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
    const int old = mock.capture_mode;
    mock.capture_mode = *mode;
    return give(mode, old);
}

Result cuPointerGetAttribute(void*, int, Address) {
    return invalid_value;
}

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values, Address address) {
    if (current() == nullptr) return invalid_context;
    const MockAllocation* allocation = allocation_at(address);
    for (unsigned i = 0; i < count && allocation != nullptr; ++i) {
        if (attributes[i] == 1) *static_cast<MockContext**>(values[i]) = allocation->owner;
        if (attributes[i] == 2) *static_cast<unsigned*>(values[i]) = 2;
        if (attributes[i] == 9) *static_cast<int*>(values[i]) = allocation->device;
    }
    return success;
}

Result cuModuleLoadData(Module** module, const void* image) {
    if (current() == nullptr) return invalid_context;
    if (mock.is_capturing && mock.capture_mode != 2) return capture_unsupported;
    if (__builtin_memcmp(image, "\177ELF", 4) != 0) return invalid_value;
    modules[mock.loads] = {current()->id, 48 * 1024};
    return give(module, &modules[mock.loads++]);
}

Result cuModuleGetFunction(Module** function, Module* module, const char*) {
    return give(function, module);
}
Result cuFuncGetAttribute(int* value, int, Module* function) {
    return give(value, function->max_dynamic_shared);
}
Result cuFuncSetAttribute(Module* function, int attribute, int value) {
    return attribute == 8 && value <= 227 * 1024 ? give(&function->max_dynamic_shared, value) : invalid_value;
}

int cuDriverGetVersion(int* version) {
    *version = 13000;
    return 0;
}

struct LaunchConfig {
    unsigned grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes;
    void* stream;
};

int cuLaunchKernelEx(const LaunchConfig* config, Module* function, void**, void**) {
    if (current() == nullptr || current()->id != function->context_id) return invalid_handle;
    if (static_cast<int>(config->shared_bytes) > function->max_dynamic_shared) return invalid_value;
    ++mock.launches;
    mock.launch_context = current()->id;
    mock.launch_grid_y = config->grid_y;
    mock.launch_block_z = config->block_z;
    mock.launch_stream = config->stream;
    return mock.next_launch_result;
}

Result cuMemAllocAsync(Address* address, Size bytes, void*) {
    ++mock.live_allocations;
    *address = reinterpret_cast<Address>(__builtin_malloc(bytes));
    return needs_context();
}

Result cuMemFreeAsync(Address address, void*) {
    --mock.live_allocations;
    __builtin_free(reinterpret_cast<void*>(address));
    return needs_context();
}

Result cuMemcpyHtoDAsync_v2(Address target, const void* source, Size bytes, void*) {
    __builtin_memcpy(reinterpret_cast<void*>(target), source, bytes);
    return needs_context();
}

Result cuMemcpyDtoHAsync_v2(void* target, Address source, Size bytes, void*) {
    __builtin_memcpy(target, reinterpret_cast<void*>(source), bytes);
    return needs_context();
}

}  // extern "C"
