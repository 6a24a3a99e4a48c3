#pragma once

// The part of NVIDIA's driver API that polyc uses, declared here so that building needs no CUDA toolkit.

#include <array>
#include <cstddef>
#include <cstdint>

namespace polyc::runtime::driver {

using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using Replay = struct OpaqueReplay*;  ///< CUgraphExec
using Stream = void*;
using Device = int;
using Address = unsigned long long;

enum class Result : int {
    Success = 0,
    InvalidValue = 1,
    InvalidImage = 200,
    InvalidContext = 201,
    NoBinaryForGpu = 209,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    MisalignedAddress = 716,
    NotSupported = 801,
    ForbiddenInCapture = 900,
};
enum class DeviceAttribute : int { Multiprocessors = 16, L2Bytes = 38, CapabilityMajor = 75, CapabilityMinor = 76 };
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class PointerAttribute : int { Owner = 1, Type = 2, DeviceAddress = 3, IsManaged = 8, DeviceOrdinal = 9 };
enum class MemoryType : unsigned { Unknown = 0, OnHost = 1, OnDevice = 2 };
enum class CaptureMode : int { Relaxed = 2 };

/// CUlaunchAttribute, set to let a launch start before the one ahead of it in the stream has ended.
struct OverlapAttribute {
    int id = 6;
    alignas(8) std::array<int, 16> value = {1};
};

struct LaunchConfig {
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned dynamic_shared_bytes;
    Stream stream;
    const OverlapAttribute* attributes;
    unsigned attribute_count;
};

/// Throws the error for a call that did not succeed.
[[noreturn]] void fail(const char* call, Result result);

/// One function of the driver. Calling it throws unless it succeeds.
template <class... Parameters>
struct Call {
    const char* name = nullptr;
    Result (*unchecked)(Parameters...) = nullptr;

    void operator()(Parameters... arguments) const { check(unchecked(arguments...)); }
    void check(Result result) const {
        if (result != Result::Success) fail(name, result);
    }
};

struct Api {
    Call<unsigned> init;
    Call<int*> version;
    Call<Result, const char**> error_name;
    Call<Result, const char**> error_string;

    Call<int*> device_count;
    Call<Device*, int> device_at;
    Call<int*, DeviceAttribute, Device> device_attribute;
    Call<char*, int, Device> device_name;

    Call<Context*, Device> retain_primary_context;
    Call<Context*> current_context;
    Call<Device*> current_device;
    Call<Context, unsigned long long*> context_id;
    Call<Context> push_context;
    Call<Context*> pop_context;
    Call<> synchronize_context;

    Call<void*, PointerAttribute, Address> pointer_attribute;
    Call<unsigned, PointerAttribute*, void**, Address> pointer_attributes;

    Call<Module*, const void*> load_module;
    Call<Module> unload_module;
    Call<Function*, Module, const char*> find_function;
    Call<int*, FunctionAttribute, Function> function_attribute;
    Call<Function, FunctionAttribute, int> set_function_attribute;
    Call<const LaunchConfig*, Function, void**, void**> launch;

    Call<Address*, std::size_t, Stream> allocate;
    Call<Address, Stream> deallocate;
    Call<Address, const void*, std::size_t, Stream> copy_to_device;
    Call<void*, Address, std::size_t, Stream> copy_to_host;
    Call<Stream> synchronize;
    Call<CaptureMode*> exchange_capture_mode;

    Call<Address, Address, std::size_t, Stream> copy_on_device;
    Call<Stream*, unsigned> create_stream;
    Call<Stream> destroy_stream;
    Call<Event*, unsigned> create_event;
    Call<Event, Stream> record_event;
    Call<float*, Event, Event> elapsed_time;
    Call<Event> destroy_event;
    Call<Stream, CaptureMode> begin_capture;
    Call<Stream, Graph*> end_capture;
    Call<Graph> destroy_graph;
    Call<Replay*, Graph, unsigned long long> instantiate_graph;
    Call<Replay, Stream> launch_graph;
    Call<Replay> destroy_replay;
};

/// Loads and initializes the driver on first use. Fails if there is none, or if it has no GPU.
const Api& api();

/// What only a GPU without memory pools needs.
struct UnpooledApi {
    Call<Address*, std::size_t> allocate;
    Call<Address> deallocate;
};
const UnpooledApi& unpooled_api();

enum class TensorType : int { U8 = 0, U16 = 1, U32 = 2, U64 = 4 };
enum class Interleave : int { None = 0 };
enum class Swizzle : int { None = 0, Of128Bytes = 3 };
enum class Promotion : int { Of256Bytes = 3 };
enum class Fill : int { Zeros = 0 };

/// What only kernels that copy boxes need.
struct TensorMapApi {
    /// The arrays are the extents, the strides of all axes but the fastest, the box, and the steps within the box.
    Call<void*, TensorType, unsigned, void*, const std::uint64_t*, const std::uint64_t*, const std::uint32_t*,
         const std::uint32_t*, Interleave, Swizzle, Promotion, Fill>
        encode;
};
const TensorMapApi& tensor_map_api();

inline Address address_of(const void* device_pointer) {
    return reinterpret_cast<Address>(device_pointer);
}

/// For its lifetime, lets this thread make the calls that a stream capture in progress would forbid. They must be
/// ones that a replay of the graph does not need.
class RelaxedCapture {
  public:
    RelaxedCapture() : swapped_(exchange()) {}
    ~RelaxedCapture() {
        if (swapped_) exchange();
    }
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

  private:
    // It fails only once the driver has shut down, and then so does the call that it guards.
    bool exchange() { return api().exchange_capture_mode.unchecked(&other_mode_) == Result::Success; }

    CaptureMode other_mode_ = CaptureMode::Relaxed;
    bool swapped_;
};

}  // namespace polyc::runtime::driver
