#include "launcher/host_library.h"

namespace polyc::launcher {

const std::string_view host_types = R"(
// An exact integer. After an overflow or a division by zero it has no value, and no condition on it holds.
struct Int {
    long long value;
    bool is_valid;
    Int(long long number = 0, bool valid = true) : value(valid ? number : 0), is_valid(valid) {}
};
inline bool holds(Int a) { return a.value != 0; }
inline Int result(Int a, Int b, __int128 exact, bool is_defined = true) {
    return {(long long)exact, a.is_valid && b.is_valid && is_defined && exact == (long long)exact};
}
inline Int choose(Int test, Int a, Int b) { return !test.is_valid ? test : holds(test) ? a : b; }
inline Int operator+(Int a, Int b) { return result(a, b, (__int128)a.value + b.value); }
inline Int operator-(Int a, Int b) { return result(a, b, (__int128)a.value - b.value); }
inline Int operator*(Int a, Int b) { return result(a, b, (__int128)a.value * b.value); }
inline Int operator&(Int a, Int b) { return result(a, b, a.value & b.value); }
inline Int operator|(Int a, Int b) { return result(a, b, a.value | b.value); }
inline Int operator^(Int a, Int b) { return result(a, b, a.value ^ b.value); }
inline Int operator<(Int a, Int b) { return result(a, b, a.value < b.value); }
inline Int operator==(Int a, Int b) { return result(a, b, a.value == b.value); }
inline Int operator-(Int a) { return 0 - a; }
inline Int operator~(Int a) { return -1 - a; }
inline Int operator!(Int a) { return a == 0; }
inline Int operator>(Int a, Int b) { return b < a; }
inline Int operator<=(Int a, Int b) { return !(b < a); }
inline Int operator>=(Int a, Int b) { return !(a < b); }
inline Int operator!=(Int a, Int b) { return !(a == b); }
inline Int operator&&(Int a, Int b) { return choose(a, b != 0, 0); }
inline Int operator||(Int a, Int b) { return choose(a, 1, b != 0); }
inline Int minimum(Int a, Int b) { return choose(a < b, a, b); }
inline Int maximum(Int a, Int b) { return choose(a < b, b, a); }
inline Int absolute(Int a) { return choose(a < 0, -a, a); }
inline Int floor_div(Int a, Int b) {
    if (b.value == 0 || b.value == -1) return b.value == 0 ? Int(0, false) : -a;
    return result(a, b, a.value / b.value - (a.value % b.value != 0 && (a.value < 0) != (b.value < 0)));
}
inline Int floor_mod(Int a, Int b) { return a - floor_div(a, b) * b; }
inline Int cdiv(Int a, Int b) { return -floor_div(-a, b); }
inline Int power(Int a, Int b) {
    if (b.value <= 0) return result(a, b, 1, b.value == 0);
    const Int root = power(a, b.value / 2);
    return root * root * (b.value % 2 == 1 ? a : 1);
}
inline Int shift_left(Int a, Int b) { return a * power(2, b); }
inline Int shift_right(Int a, Int b) { return result(a, b, a.value >> (b.value > 63 ? 63 : b.value & 63), b.value >= 0); }
inline Int pow2_ceil(Int a) {
    Int least = result(a, a, 1);
    while (holds(least < a)) least = least * 2;
    return least;
}
inline Int address(const void* data) { return (long long)reinterpret_cast<std::uintptr_t>(data); }
inline bool has_bits(double number, unsigned long long bits) { return std::memcmp(&number, &bits, 8) == 0; }

inline Int cells(std::initializer_list<Int> shape) {
    Int count = 1;
    for (const Int length : shape) {
        if (holds(length <= 0)) return 0;
        count = count * length;
    }
    return count;
}

struct Array {
    const void* data;
    Int cell_count;
    int cell_bytes;

    Int end() const { return address(data) + cell_count * cell_bytes; }
    bool is_sound() const {
        return end().is_valid && (!holds(cell_count) || (data != nullptr && address(data).value % cell_bytes == 0));
    }
    bool overlaps(const Array& other) const {
        return holds(cell_count && other.cell_count && address(data) < other.end() && address(other.data) < end());
    }
};

// What needs 64 bits in a call.
struct Width {
    bool wide_inames = false;
    bool wide_indices = false;
};

// Whether a kernel waits for the one before it by itself, so that it may be started early. It does in code for sm_90 on.
inline bool can_start_early(const void* kernel) {
    constexpr int most_devices = 64;
    static std::atomic<int> architectures[most_devices];
    int device = 0;
    if (CUDART_VERSION < first_cuda_to_start_early) return false;
    if (cudaGetDevice(&device) != cudaSuccess || device >= most_devices) return false;
    if (architectures[device] == 0) {
        cudaFuncAttributes attributes = {};
        int driver = 0;
        if (cudaFuncGetAttributes(&attributes, kernel) != cudaSuccess) return false;
        if (cudaDriverGetVersion(&driver) != cudaSuccess) return false;
        architectures[device] = driver >= first_cuda_to_start_early ? attributes.ptxVersion : -1;
    }
    return architectures[device] >= first_arch_to_start_early;
}

// Takes a variant's temporaries and launches. A trial queues nothing, and only finds out whether all of them fit.
struct Queue {
    bool is_trial = true;
    cudaStream_t stream = nullptr;
    void* workspace = nullptr;
    Int workspace_bytes = 0;
    cudaError_t status = cudaSuccess;

    bool require(bool condition) {
        if (!condition && status == cudaSuccess) status = cudaErrorInvalidValue;
        return status == cudaSuccess;
    }
    bool continues(Int test) { return require(test.is_valid) && holds(test); }

    // Of the current GPU. A trial has none.
    int attribute(cudaDeviceAttr which, int in_trial) {
        int device = 0, value = in_trial;
        if (!is_trial && status == cudaSuccess) status = cudaGetDevice(&device);
        if (!is_trial && status == cudaSuccess) status = cudaDeviceGetAttribute(&value, which, device);
        return value;
    }
    Int multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount, 1); }
    void require_sm_90() {
        if (attribute(cudaDevAttrComputeCapabilityMajor, 9) != 9) status = cudaErrorNoKernelImageForDevice;
    }

    void* temporary(Int bytes) {
        const Int start = address(workspace) + workspace_bytes;
        workspace_bytes = workspace_bytes + bytes;
        require(workspace_bytes.is_valid);
        return reinterpret_cast<void*>(start.value);
    }

    template <class... Parameters, class... Values>
    void launch(void (*kernel)(Parameters...), Int x, Int y, Int z, dim3 block, int shared_bytes, bool may_start_early,
                const Values&... values) {
        if (!continues(cells({x, y, z}))) return;
        if (!require(holds(x <= largest_grid[0] && y <= largest_grid[1] && z <= largest_grid[2])) || is_trial) return;
        start(reinterpret_cast<const void*>(kernel), dim3(x.value, y.value, z.value), block, shared_bytes,
              may_start_early, (Parameters)values...);
    }

    template <class... Values>
    void start(const void* kernel, dim3 grid, dim3 block, int shared_bytes, bool may_start_early, Values&&... values) {
        if (shared_bytes > 0)
            status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
        cudaLaunchAttribute early = {};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const bool is_early = may_start_early && can_start_early(kernel);
        const cudaLaunchConfig_t config = {grid, block, std::size_t(shared_bytes), stream, &early, is_early};
        void* arguments[] = {&values..., nullptr};
        if (status == cudaSuccess) status = cudaLaunchKernelExC(&config, kernel, arguments);
    }
};

// Memory from the stream's pool. On a GPU without pools, taking and releasing it both wait for the stream.
struct OwnWorkspace {
    cudaStream_t stream;
    void* data = nullptr;
    bool is_pooled = true;

    cudaError_t allocate(std::size_t bytes) {
        const cudaError_t status = cudaMallocAsync(&data, bytes, stream);
        if (status != cudaErrorNotSupported) return status;
        cudaGetLastError();
        is_pooled = false;
        // The wait fails in a capture, whose graph would outlive the memory.
        if (const cudaError_t waited = cudaStreamSynchronize(stream)) return waited;
        return cudaMalloc(&data, bytes);
    }
    cudaError_t release() const {
        if (is_pooled) return cudaFreeAsync(data, stream);
        const cudaError_t waited = cudaStreamSynchronize(stream), freed = cudaFree(data);
        return waited != cudaSuccess ? waited : freed;
    }
};

struct Call;
struct Variant {
    bool (*is_made_for)(const Call&);
    bool (*fits)(const Call&);
    void (*run)(const Call&, Queue&);
    bool is_wide, has_wide_inames;
};
)";

const std::string_view host_tensor_maps = R"(
using MapEncoder = decltype(&cuTensorMapEncodeTiled);

// The driver's function, found through the runtime so that nothing links with the driver. Null if there is none.
inline MapEncoder find_map_encoder() {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &found, cudaEnableDefault);
#endif
    return reinterpret_cast<MapEncoder>(found);
}

struct Axis {
    Int extent, stride_bytes;
    cuuint32_t box;
};

// The axes run from the last to the first. The map of an array with no cells is all zeros.
template <int RANK>
polyc::TensorMap tensor_map(Queue& queue, const void* data, bool is_swizzled, const Axis (&axes)[RANK]) {
    polyc::TensorMap map = {};
    for (const Axis& axis : axes)
        if (!queue.continues(axis.extent > 0)) return map;
    cuuint64_t extents[RANK], strides[RANK];
    cuuint32_t box[RANK], steps[RANK];
    for (int i = 0; i < RANK; ++i) {
        extents[i] = axes[i].extent.value, strides[i] = axes[i].stride_bytes.value, box[i] = axes[i].box, steps[i] = 1;
        queue.require(holds(floor_mod(i == 0 ? address(data) : axes[i].stride_bytes, widest_alignment) == 0));
    }
    if (queue.is_trial || queue.status != cudaSuccess) return map;

    static const MapEncoder encode = find_map_encoder();
    if (encode == nullptr) {
        queue.status = cudaErrorNotSupported;
        return map;
    }
    const CUtensorMapDataType type = strides[0] == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                     : strides[0] == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                     : strides[0] == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                       : CU_TENSOR_MAP_DATA_TYPE_UINT64;
    CUtensorMap encoded = {};
    const auto attempt = [&] {
        return encode(&encoded, type, RANK, const_cast<void*>(data), extents, strides + 1, box, steps,
                      CU_TENSOR_MAP_INTERLEAVE_NONE, is_swizzled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
                      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    };
    CUresult outcome = attempt();
    // A new thread has no context until a call of the runtime gives it one.
    if (int device = 0; outcome == CUDA_ERROR_INVALID_CONTEXT && cudaGetDevice(&device) == cudaSuccess)
        if (cudaSetDevice(device) == cudaSuccess) outcome = attempt();
    queue.require(outcome == CUDA_SUCCESS);
    std::memcpy(&map, &encoded, sizeof map);
    return map;
}
)";

const std::string_view group_product_notice =
    R"(// It uses instructions that only sm_90a has. Beside any other architectures, nvcc needs these options:
//   -gencode arch=compute_90a,code=sm_90a -DPOLYC_HAS_SM_90A
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL) && !defined(POLYC_HAS_SM_90A)
#error "Compile this launcher with -gencode arch=compute_90a,code=sm_90a -DPOLYC_HAS_SM_90A"
#endif

)";

const std::string_view host_dispatch = R"(
struct Choice {
    const char* refusal = nullptr;
    const Variant* variant = nullptr;
    std::size_t workspace_bytes = 0;
};

// A variant that was made for the call's very sizes, or else the first that fits.
Choice choose_variant(const Call& call) {
    if (const char* reason = refusal(call, {})) return {reason};
    const Width needs = width(call);
    for (const bool is_exact : {true, false}) {
        for (const Variant& variant : variants) {
            if (variant.is_made_for(call) != is_exact || !variant.fits(call)) continue;
            if ((needs.wide_indices && !variant.is_wide) || needs.wide_inames != variant.has_wide_inames) continue;
            Queue trial;
            variant.run(call, trial);
            if (trial.status == cudaSuccess) return {nullptr, &variant, std::size_t(trial.workspace_bytes.value)};
        }
    }
    return {"no variant fits these arguments; compile one with --variant"};
}

cudaError_t launch(const Call& call, void* workspace, cudaStream_t stream) {
    const Choice choice = choose_variant(call);
    if (choice.variant == nullptr) return cudaErrorInvalidValue;
    Queue queue = {false, stream, workspace};
    const bool allocates = choice.workspace_bytes > 0 && workspace == nullptr;
    OwnWorkspace own = {stream};
    if (allocates) {
        if (const cudaError_t status = own.allocate(choice.workspace_bytes)) return status;
        queue.workspace = own.data;
    } else if (choice.workspace_bytes > 0 &&
               refusal(call, {workspace, (long long)choice.workspace_bytes / widest_alignment, widest_alignment})) {
        return cudaErrorInvalidValue;
    }
    choice.variant->run(call, queue);
    const cudaError_t freed = allocates ? own.release() : cudaSuccess;
    return queue.status != cudaSuccess ? queue.status : freed;
}
)";

}  // namespace polyc::launcher
