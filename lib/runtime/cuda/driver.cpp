#include "runtime/cuda/driver.h"

#include "runtime/system/environment.h"
#include "runtime/system/shared_library.h"
#include "support/diagnostics.h"

namespace polyc::runtime::driver {
namespace {

/// A name without its `_v2` also exists, but is the 32-bit function of CUDA 3. No name has `_ptsz`, so the null
/// stream is the legacy default stream, as in PyTorch.
Api bind_all(const SharedLibrary& library) {
    const auto bind = [&](auto& call, const char* name) {
        call.name = name;
        library.bind(call.unchecked, name);
    };
    Api calls;
    bind(calls.init, "cuInit");
    bind(calls.error_name, "cuGetErrorName");
    bind(calls.error_string, "cuGetErrorString");
    bind(calls.device_count, "cuDeviceGetCount");
    bind(calls.device_at, "cuDeviceGet");
    bind(calls.device_attribute, "cuDeviceGetAttribute");
    bind(calls.retain_primary_context, "cuDevicePrimaryCtxRetain");
    bind(calls.current_context, "cuCtxGetCurrent");
    bind(calls.current_device, "cuCtxGetDevice");
    bind(calls.context_id, "cuCtxGetId");
    bind(calls.push_context, "cuCtxPushCurrent_v2");
    bind(calls.pop_context, "cuCtxPopCurrent_v2");
    bind(calls.synchronize_context, "cuCtxSynchronize");
    bind(calls.pointer_attribute, "cuPointerGetAttribute");
    bind(calls.pointer_attributes, "cuPointerGetAttributes");
    bind(calls.load_module, "cuModuleLoadData");
    bind(calls.unload_module, "cuModuleUnload");
    bind(calls.find_function, "cuModuleGetFunction");
    bind(calls.function_attribute, "cuFuncGetAttribute");
    bind(calls.set_function_attribute, "cuFuncSetAttribute");
    bind(calls.launch, "cuLaunchKernelEx");
    bind(calls.version, "cuDriverGetVersion");
    bind(calls.allocate, "cuMemAllocAsync");
    bind(calls.deallocate, "cuMemFreeAsync");
    bind(calls.copy_to_device, "cuMemcpyHtoDAsync_v2");
    bind(calls.copy_to_host, "cuMemcpyDtoHAsync_v2");
    bind(calls.synchronize, "cuStreamSynchronize");
    bind(calls.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    bind(calls.device_name, "cuDeviceGetName");
    bind(calls.copy_on_device, "cuMemcpyDtoDAsync_v2");
    bind(calls.create_stream, "cuStreamCreate");
    bind(calls.destroy_stream, "cuStreamDestroy_v2");
    bind(calls.create_event, "cuEventCreate");
    bind(calls.record_event, "cuEventRecord");
    bind(calls.elapsed_time, "cuEventElapsedTime");
    bind(calls.destroy_event, "cuEventDestroy_v2");
    bind(calls.begin_capture, "cuStreamBeginCapture_v2");
    bind(calls.end_capture, "cuStreamEndCapture");
    bind(calls.destroy_graph, "cuGraphDestroy");
    bind(calls.instantiate_graph, "cuGraphInstantiateWithFlags");
    bind(calls.launch_graph, "cuGraphLaunch");
    bind(calls.destroy_replay, "cuGraphExecDestroy");
    return calls;
}

std::string describe(const Api& calls, Result result) {
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (calls.error_name.unchecked(result, &name) != Result::Success ||
        calls.error_string.unchecked(result, &meaning) != Result::Success)
        return cat("CUDA error {}", static_cast<int>(result));
    return cat("{} ({})", name, meaning);
}

SharedLibrary open_driver() {
    const auto chosen = environment_variable("POLYC_LIBCUDA");
    SharedLibrary library(chosen.empty() ? "libcuda.so.1" : chosen);
    if (!library) fail_environment(cat("no GPU: cannot load NVIDIA's driver: {}", library.error()));
    library.keep_loaded();
    return library;
}

Api load() {
    const Api calls = bind_all(open_driver());

    int devices = 0;
    Result result = calls.init.unchecked(0);
    if (result == Result::Success) result = calls.device_count.unchecked(&devices);
    if (result != Result::Success) fail_environment(cat("no GPU: NVIDIA's driver says {}", describe(calls, result)));
    if (devices == 0) fail_environment("no GPU: NVIDIA's driver has no device");
    return calls;
}

std::string_view advice_for(Result result) {
    switch (result) {
        case Result::IllegalAddress:
        case Result::MisalignedAddress:
            return ". A kernel faulted; the device `emu` reports a subscript that is out of range";
        case Result::InvalidImage:
        case Result::NoBinaryForGpu:
            return ". NVRTC may be newer than the driver; POLYC_NVRTC can name one of the driver's CUDA version";
        default: return "";
    }
}

}  // namespace

const Api& api() {
    static const Api calls = load();
    return calls;
}

const UnpooledApi& unpooled_api() {
    static const UnpooledApi calls = [] {
        const SharedLibrary library = open_driver();
        UnpooledApi bound{{"cuMemAlloc_v2"}, {"cuMemFree_v2"}};
        library.bind(bound.allocate.unchecked, bound.allocate.name);
        library.bind(bound.deallocate.unchecked, bound.deallocate.name);
        return bound;
    }();
    return calls;
}

const TensorMapApi& tensor_map_api() {
    static const TensorMapApi calls = [] {
        TensorMapApi bound{{"cuTensorMapEncodeTiled"}};
        open_driver().bind(bound.encode.unchecked, bound.encode.name);
        return bound;
    }();
    return calls;
}

void fail(const char* call, Result result) {
    const auto message = cat("{} failed with {}{}", call, describe(api(), result), advice_for(result));
    if (result == Result::LaunchOutOfResources) refuse({}, "the block is too large for this GPU: " + message);
    fail_environment(message);
}

}  // namespace polyc::runtime::driver
