// Times what polyc costs a C++ host: loading the softmax in a new process, and a launch beside a bare cuLaunchKernel.
// It needs a GPU. docs/embedding.md has the method and the figures.

#include <cuda.h>
#include <polyc/polyc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>

namespace {

constexpr int loads = 5;
constexpr int rounds = 101;
/// Fewer than fill CUDA's queue, which would make the host wait.
constexpr int launches = 500;

void check(CUresult result) {
    const char* text = "an unknown CUDA error";
    if (result != CUDA_SUCCESS) cuGetErrorString(result, &text), throw std::runtime_error(text);
}

void start_cuda() {
    CUcontext context = nullptr;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
}

polyc::Tensor allocate(polyc::Type type, std::int64_t side, std::size_t rank) {
    CUdeviceptr data = 0;
    const std::size_t bytes = side * side * polyc::size_of(type);
    check(cuMemAlloc(&data, bytes));
    check(cuMemsetD8(data, 0, bytes));
    return {reinterpret_cast<void*>(data), type, std::vector(rank, side)};
}

template <class Work>
double seconds(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// From the file to code in the context, in a process that has CUDA running but has not used polyc.
double seconds_to_load() {
    std::array<int, 2> ends = {};
    if (pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
    double time = 0;
    if (fork() == 0) {
        start_cuda();
        const polyc::Arguments arguments = {{"x", allocate(polyc::Type::F16, 1024, 2)},
                                            {"y", allocate(polyc::Type::F16, 1024, 2)}};
        time = seconds([&] { polyc::load(KERNELS "/causal_softmax.knl").plan(arguments); });
        _exit(write(ends[1], &time, sizeof(time)) == sizeof(time) ? 0 : 1);
    }
    close(ends[1]);
    const bool has_answer = read(ends[0], &time, sizeof(time)) == sizeof(time);
    close(ends[0]);
    wait(nullptr);
    if (!has_answer) throw std::runtime_error("a load failed");
    return time;
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

void time_loads() {
    std::vector<double> cold;
    std::vector<double> cached;
    // NVRTC and the driver keep a cache of their own, with which only the first load would be cold.
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    for (int load = 0; load < loads; ++load) {
        std::string folder = std::filesystem::temp_directory_path() / "polyc-bench-XXXXXX";
        if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
        setenv("POLYC_CACHE_DIR", folder.c_str(), 1);
        cold.push_back(seconds_to_load());
        cached.push_back(seconds_to_load());
        std::filesystem::remove_all(folder);
    }
    setenv("POLYC_CACHE_MB", "0", 1);
    for (const auto& [name, times] : {std::pair("Load, cold", cold), std::pair("Load, from the disk cache", cached)})
        std::printf("%-32s%7.1f ms, the slowest %.1f\n", name, 1e3 * median(times),
                    1e3 * *std::max_element(times.begin(), times.end()));
}

void time_launches() {
    start_cuda();
    CUstream stream = nullptr;
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    int n = 128;
    polyc::Tensor a = allocate(polyc::Type::F32, n, 1);
    polyc::Tensor out = allocate(polyc::Type::F32, n, 1);
    const polyc::Arguments arguments = {{"a", a}, {"out", out}};
    const polyc::Function function = polyc::load_text(R"(
        kernel twice
            domain { [i] : 0 <= i < n }
            arg a : f32[n]
            arg out : f32[n]
            out[i] = 2 * a[i]
        end
        schedule blocks for twice
            split_iname("i", 128, outer_tag="g.0", inner_tag="l.0")
        end)");
    const polyc::Plan plan = function.plan(arguments);

    int major = 0;
    int minor = 0;
    check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    const std::string cubin =
        function.compile({.emit = polyc::Emit::Cubin, .arch = "sm_" + std::to_string(10 * major + minor)});
    CUmodule module = nullptr;
    CUfunction bare = nullptr;
    check(cuModuleLoadData(&module, cubin.data()));
    check(cuModuleGetFunction(&bare, module, "twice_kernel"));
    std::array<void*, 3> values = {&a.data, &out.data, &n};

    const std::vector<std::pair<const char*, std::function<void()>>> contenders = {
        {"cuLaunchKernel", [&] { check(cuLaunchKernel(bare, 1, 1, 1, 128, 1, 1, 0, stream, values.data(), nullptr)); }},
        {"Plan::launch", [&] { plan.launch({}, stream); }},
        {"Plan::launch, two new addresses",
         [&] {
             plan.launch({{"a", out.data}, {"out", a.data}}, stream);
         }},
        {"Function::operator()", [&] { function(arguments, {.stream = stream}); }}};
    std::vector<std::vector<double>> times(contenders.size());
    for (int round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < contenders.size(); ++i) {
            check(cuCtxSynchronize());
            const double time = seconds([&] {
                for (int launch = 0; launch < launches; ++launch) contenders[i].second();
            });
            times[i].push_back(1e6 * time / launches);
        }
    }
    check(cuCtxSynchronize());
    for (std::size_t i = 0; i < contenders.size(); ++i)
        std::printf("%-32s%7.2f us, %+.2f\n", contenders[i].first, median(times[i]),
                    median(times[i]) - median(times[0]));
    std::array<char, 256> name = {};
    check(cuDeviceGetName(name.data(), name.size(), 0));
    std::printf("On an %s\n", name.data());
}

}  // namespace

int main() try {
    time_loads();  // First, since a process cannot fork once it has started CUDA.
    time_launches();
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
