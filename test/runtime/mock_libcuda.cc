// A stand-in for libcuda with two GPUs. It runs no kernels, but insists on the driver's
// rules about contexts, stream capture and shared memory. Its clock says that blocks of 64 threads are the fastest.
//
// MOCK_ARCH_0 and MOCK_ARCH_1 set the GPUs' architectures, such as 75, and MOCK_DRIVER the driver's version, such as
// 12040. With MOCK_NO_POOLS they have no memory pools. MOCK_PRINTS_LAUNCHES, MOCK_PRINTS_COPIES and
// MOCK_PRINTS_SETUP tell what is done, and MOCK_PRINTS_REQUESTS tells it in the words of test/launcher/spy.cc.

#include "mock_libcuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

using polyc::runtime::test::MockAllocation;
using polyc::runtime::test::MockContext;
using polyc::runtime::test::MockDriver;
using polyc::runtime::test::MockTensorMap;
using Address = unsigned long long;
using Size = decltype(sizeof 0);

// The names are the driver's.
// NOLINTBEGIN(readability-identifier-naming)

namespace {

enum Result {
    success = 0,
    invalid_value = 1,
    invalid_context = 201,
    invalid_handle = 400,
    not_supported = 801,
    capture_unsupported = 900
};

/// Also serves as the handle of its functions.
struct Module {
    unsigned long long context_id;
    int max_dynamic_shared;
};

MockDriver mock;
std::atomic<Address> next_address = MockDriver::memory_start;
thread_local MockContext* stack[8];
thread_local int depth = 0;
thread_local int capture_mode = 0;

/// What cuMemAllocAsync gave, freed or not.
struct {
    Address start;
    Size bytes;
} pool[4096];
int pool_size = 0;

/// In milliseconds. An event is a time on it, and a graph is a duration.
std::atomic<double> gpu_clock = 0;
thread_local double* captured = nullptr;

MockContext* current() {
    return depth > 0 ? stack[depth - 1] : nullptr;
}

const MockAllocation* allocation_at(Address address) {
    if (const Address device = (address - MockDriver::memory_start) / MockDriver::memory_bytes; device < 2)
        return &mock.allocations[device];
    for (const auto& allocation : mock.allocations)
        if (reinterpret_cast<Address>(&allocation) == address) return &allocation;
    static const MockAllocation pooled = {nullptr, 0};
    for (int i = 0; i < pool_size; ++i)
        if (address - pool[i].start < pool[i].bytes) return &pooled;
    return nullptr;
}

int setting(const char* variable, int otherwise) {
    const char* value = getenv(variable);
    return value != nullptr ? static_cast<int>(strtol(value, nullptr, 10)) : otherwise;
}

void print_setup(const char* text) {
    if (getenv("MOCK_PRINTS_SETUP") != nullptr) fprintf(stderr, "%s\n", text);
}

/// Says what a cubin or a text of PTX is for. False if it is neither.
bool inspect_image(const char* image) {
    char text[64];
    if (strncmp(image, "\177ELF", 4) == 0) {
        // The architecture is in the ELF header's flags, whose layout changed with version 8 of the ABI.
        snprintf(text, sizeof text, "loads a cubin for sm_%d",
                 static_cast<unsigned char>(image[image[8] < 8 ? 48 : 49]));
    } else if (const char* target = strstr(image, ".target sm_")) {
        snprintf(text, sizeof text, "loads PTX for sm_%ld", strtol(target + strlen(".target sm_"), nullptr, 10));
    } else {
        return false;
    }
    print_setup(text);
    return true;
}

Result needs_context() {
    return current() != nullptr ? success : invalid_context;
}

Result allocate(Address* address, Size bytes) {
    ++mock.live_allocations;
    *address = reinterpret_cast<Address>(__builtin_malloc(bytes));
    if (pool_size < 4096) pool[pool_size++] = {*address, bytes};
    return needs_context();
}

Result release(Address address) {
    --mock.live_allocations;
    __builtin_free(reinterpret_cast<void*>(address));
    return needs_context();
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
    print_setup("starts the driver");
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
    if (attribute == 16 || attribute == 38) return give(value, attribute == 16 ? 4 : 1 << 16);
    const int arch = device == 0 ? setting("MOCK_ARCH_0", 90) : setting("MOCK_ARCH_1", 80);
    return give(value, attribute == 75 ? arch / 10 : attribute == 76 ? arch % 10 : 0);
}
Result cuDeviceGetName(char* name, int length, int device) {
    snprintf(name, length, "Mock GPU %d", device);
    return success;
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
    ++mock.stack_depth;
    return give(&stack[depth++], context);
}
Result cuCtxPopCurrent_v2(MockContext** context) {
    --mock.stack_depth;
    return give(context, stack[--depth]);
}
Result cuCtxSynchronize() {
    return mock.is_capturing ? capture_unsupported : needs_context();
}
Result cuStreamSynchronize(void*) {
    return mock.is_capturing ? capture_unsupported : needs_context();
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
    const int old = capture_mode;
    mock.capture_mode = capture_mode = *mode;
    return give(mode, old);
}

Result cuPointerGetAttribute(void*, int, Address) {
    return invalid_value;
}

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values, Address address) {
    if (current() == nullptr) return invalid_context;
    ++mock.pointer_queries;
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
    if (mock.is_capturing && capture_mode != 2) return capture_unsupported;
    if (!inspect_image(static_cast<const char*>(image))) return invalid_value;
    ++mock.loads;
    ++mock.live_modules;
    return give(module, new Module{current()->id, 48 * 1024});
}

Result cuModuleUnload(Module* module) {
    if (current() == nullptr || current()->id != module->context_id) return invalid_context;
    --mock.live_modules;
    delete module;
    return success;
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
    *version = setting("MOCK_DRIVER", 13000);
    return 0;
}

struct LaunchConfig {
    unsigned grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes;
    void* stream;
    const void* attributes;
    unsigned attribute_count;
};

int cuLaunchKernelEx(const LaunchConfig* config, Module* function, void**, void**) {
    if (current() == nullptr || current()->id != function->context_id) return invalid_handle;
    if (static_cast<int>(config->shared_bytes) > function->max_dynamic_shared) return invalid_value;
    ++mock.launches;
    mock.launch_context = current()->id;
    mock.launch_grid_y = config->grid_y;
    mock.launch_block_z = config->block_z;
    mock.launch_stream = config->stream;
    const double duration = 0.001 * (64 + abs(static_cast<int>(config->block_x) - 64));
    if (captured != nullptr) *captured += duration;
    if (captured == nullptr) gpu_clock = gpu_clock + duration;
    if (getenv("MOCK_PRINTS_LAUNCHES") != nullptr) fprintf(stderr, "launch of %u threads\n", config->block_x);
    if (getenv("MOCK_PRINTS_REQUESTS") != nullptr)
        fprintf(stderr, "launch grid %u,%u,%u block %u,%u,%u shared %u early %u\n", config->grid_x, config->grid_y,
                config->grid_z, config->block_x, config->block_y, config->block_z, config->shared_bytes,
                config->attribute_count);
    return mock.next_launch_result;
}

Result cuTensorMapEncodeTiled(MockTensorMap* map, int type, unsigned rank, void* data, const Address* extents,
                              const Address* strides, const unsigned* box, const unsigned* steps, int interleave,
                              int swizzle, int promotion, int fill) {
    if (reinterpret_cast<Address>(map) % 64 != 0 || rank < 1 || rank > 5 || interleave != 0 || fill != 0)
        return invalid_value;
    *map = {data, {}, {}, {}, type, static_cast<int>(rank), swizzle, promotion};
    for (unsigned axis = 0; axis < rank; ++axis) {
        if (steps[axis] != 1 || (axis > 0 && strides[axis - 1] % 16 != 0)) return invalid_value;
        map->extents[axis] = extents[axis];
        map->box[axis] = box[axis];
        if (axis > 0) map->strides[axis - 1] = strides[axis - 1];
    }
    return needs_context();
}

/// Each module and each allocation from the pool counts as a byte.
Result cuMemGetInfo_v2(Size* free_bytes, Size* total_bytes) {
    *total_bytes = MockDriver::memory_bytes;
    return give(free_bytes, MockDriver::memory_bytes - mock.live_modules - mock.live_allocations);
}

Result cuMemAlloc_v2(Address* address, Size bytes) {
    // With pools only tests ask for this, and they want memory that the host cannot touch.
    if (getenv("MOCK_NO_POOLS") == nullptr)
        return give(address, next_address += (bytes + 255) / 256 * 256 + (1U << 20U));
    return allocate(address, bytes);
}

Result cuMemFree_v2(Address address) {
    print_setup("frees without a pool");
    return release(address);
}

Result cuMemAllocAsync(Address* address, Size bytes, void*) {
    if (getenv("MOCK_PRINTS_REQUESTS") != nullptr) fprintf(stderr, "allocate %zu\n", bytes);
    return getenv("MOCK_NO_POOLS") != nullptr ? not_supported : allocate(address, bytes);
}

Result cuMemFreeAsync(Address address, void*) {
    return getenv("MOCK_NO_POOLS") != nullptr ? not_supported : release(address);
}

Result cuMemcpyHtoDAsync_v2(Address target, const void* source, Size bytes, void*) {
    if (getenv("MOCK_PRINTS_COPIES") != nullptr) fprintf(stderr, "upload of %zu bytes\n", bytes);
    __builtin_memcpy(reinterpret_cast<void*>(target), source, bytes);
    return needs_context();
}

Result cuMemcpyDtoHAsync_v2(void* target, Address source, Size bytes, void*) {
    if (getenv("MOCK_PRINTS_COPIES") != nullptr) fprintf(stderr, "download of %zu bytes\n", bytes);
    __builtin_memcpy(target, reinterpret_cast<void*>(source), bytes);
    return needs_context();
}

Result cuMemcpyDtoDAsync_v2(Address target, Address source, Size bytes, void* stream) {
    return cuMemcpyHtoDAsync_v2(target, reinterpret_cast<void*>(source), bytes, stream);
}

Result cuStreamCreate(void** stream, unsigned) {
    return give(stream, &mock);
}
Result cuStreamDestroy_v2(void*) {
    return success;
}

Result cuEventCreate(double** event, unsigned) {
    return give(event, new double);
}
Result cuEventRecord(double* event, void*) {
    return give(event, gpu_clock.load());
}
Result cuEventElapsedTime(float* time, double* start, double* end) {
    return give(time, static_cast<float>(*end - *start));
}
Result cuEventDestroy_v2(double* event) {
    delete event;
    return success;
}

Result cuStreamBeginCapture_v2(void*, int) {
    return give(&captured, new double(0));
}
Result cuStreamEndCapture(void*, double** graph) {
    *graph = captured;
    return give(&captured, nullptr);
}
Result cuGraphInstantiateWithFlags(double** replay, double* graph, unsigned long long) {
    return give(replay, new double(*graph));
}
Result cuGraphLaunch(double* replay, void*) {
    return give(&gpu_clock, gpu_clock + *replay);
}
Result cuGraphDestroy(double* graph) {
    return cuEventDestroy_v2(graph);
}
Result cuGraphExecDestroy(double* replay) {
    return cuEventDestroy_v2(replay);
}

}  // extern "C"

// NOLINTEND(readability-identifier-naming)
