#include <array>
#include <thread>

#include "helpers.h"
#include "intrinsics.h"
#include "runtime/cuda.h"
#include "runtime/shared_library.h"

namespace polyc::runtime::test {
namespace {

/// Each launch adds 1 to `*total`, by way of the last of `words` cells of dynamic shared memory.
constexpr const char* increment_source = R"(
    extern "C" __global__ void increment(int* total, int words) {
        extern __shared__ __align__(16) unsigned char polyc_shared[];
        int* last = (int*)polyc_shared + words - 1;
        if (threadIdx.x == 0) *last = *total;
        __syncthreads();
        if (threadIdx.x == 63) *total = *last + 1;
    })";

void increment(const std::string& source, void* total, int words, void* stream) {
    const ContextScope scope(total);
    const CudaModule module(source, {{"increment", {64, 1, 1}, words * sizeof(int)}});
    std::array<void*, 2> arguments = {&total, &words};
    module.launch(scope, {.arguments = arguments.data()}, stream);
}

void zero(DeviceMemory& memory) {
    const int nothing = 0;
    memory.upload(&nothing);
}

int value_of(const DeviceMemory& memory) {
    int value = -1;
    memory.download(&value);
    return value;
}

/// For the calls that only a user of polyc makes.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
    int (*function)(Arguments...) = nullptr;
    SharedLibrary("libcuda.so.1").bind(function, name);
    INFO(name);
    REQUIRE(function(arguments...) == 0);
}

}  // namespace

TEST_CASE("the GPU agrees with emu on CUDA's intrinsics", "[.gpu]") {
    const ContextScope scope(nullptr);
    DeviceMemory failed_line(sizeof(int), nullptr);
    zero(failed_line);
    void* pointer = failed_line.data();
    unsigned char small = 200;
    double real = 0.25;
    long long large = -(1LL << 40);
    std::array<void*, 4> arguments = {&pointer, &small, &real, &large};
    CudaModule(intrinsics_source, {{"intrinsics", {8, 4, 1}}}).launch(scope, {.arguments = arguments.data()}, nullptr);
    CHECK(value_of(failed_line) == 0);
}

TEST_CASE("a kernel can have more than 48 KiB of shared memory", "[.gpu]") {
    const ContextScope scope(nullptr);
    DeviceMemory total(sizeof(int), nullptr);
    zero(total);
    increment(increment_source, total.data(), 16000, nullptr);
    CHECK(value_of(total) == 1);
    CHECK_FAULT(outcome_of([&] { increment(increment_source, total.data(), 100000, nullptr); }), "refused",
                "shared memory");
}

TEST_CASE("a thread with no context can launch, and host memory is refused", "[.gpu]") {
    const ContextScope scope(nullptr);
    DeviceMemory total(sizeof(int), nullptr);
    zero(total);
    std::string outcome;
    std::thread([&] { outcome = outcome_of([&] { increment(increment_source, total.data(), 1, nullptr); }); }).join();
    CHECK(outcome == "ok");
    CHECK(value_of(total) == 1);

    void* plain = nullptr;
    call_driver("cuMemAlloc_v2", &plain, sizeof(int));
    CHECK(outcome_of([&] { scope.check_reachable(plain, "a"); }) == "ok");
    CHECK(outcome_of([&] { ContextScope(plain).check_reachable(total.data(), "a"); }) == "ok");
    call_driver("cuMemFree_v2", plain);

    const int on_host = 0;
    CHECK_FAULT(outcome_of([&] { scope.check_reachable(&on_host, "a"); }), "refused", "not memory of a GPU");
    CHECK_FAULT(outcome_of([&] { const ContextScope other(&on_host); }), "refused", "not memory of a GPU");
}

TEST_CASE("even a first launch can be captured, and its graph outlives the module", "[.gpu]") {
    constexpr unsigned non_blocking = 1;
    constexpr int global_mode = 0;
    const ContextScope scope(nullptr);
    DeviceMemory total(sizeof(int), nullptr);
    zero(total);
    synchronize(nullptr);
    void* stream = nullptr;
    void* graph = nullptr;
    void* executable = nullptr;
    call_driver("cuStreamCreate", &stream, non_blocking);

    call_driver("cuStreamBeginCapture_v2", stream, global_mode);
    {
        const DeviceMemory scratch(1024, stream);
        increment(std::string(increment_source) + "// Not loaded before.", total.data(), 1, stream);
    }
    call_driver("cuStreamEndCapture", stream, &graph);
    CHECK(value_of(total) == 0);

    call_driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
    for (int i = 0; i < 3; ++i) call_driver("cuGraphLaunch", executable, stream);
    synchronize(stream);
    CHECK(value_of(total) == 3);
    call_driver("cuGraphExecDestroy", executable);
    call_driver("cuGraphDestroy", graph);
    call_driver("cuStreamDestroy_v2", stream);
}

}  // namespace polyc::runtime::test
