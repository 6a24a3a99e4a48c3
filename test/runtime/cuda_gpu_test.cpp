#include <polyc/function.h>

#include <array>
#include <numeric>
#include <thread>

#include "helpers.h"
#include "intrinsics.h"
#include "runtime/cuda/cuda.h"
#include "runtime/system/shared_library.h"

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

TEST_CASE("a plan in the host's own context replays from a graph to the same values", "[.gpu]") {
    constexpr std::int64_t length = 100'000;
    constexpr std::size_t bytes = length * sizeof(int);
    const Function function = load_text(R"(
        kernel turn
            domain { [i, j] : 0 <= i, j < n }
            arg a : i32[n]
            arg out : i32[n]
            arg step : i32
            temp turned : i32[n] global
            turned[i] = a[i] + step {id=turn}
            ... gbarrier {id=between, dep=turn}
            out[j] = 2 * turned[n - 1 - j] {dep=between}
        end
        schedule blocks for turn
            split_iname("i", 128, outer_tag="g.0", inner_tag="l.0")
            split_iname("j", 128, outer_tag="g.0", inner_tag="l.0")
        end)");
    void* context = nullptr;
    void* stream = nullptr;
    std::array<void*, 4> memory = {};
    call_driver("cuCtxCreate_v2", &context, 0U, 0);
    call_driver("cuStreamCreate", &stream, 0U);
    for (void*& allocation : memory) call_driver("cuMemAlloc_v2", &allocation, 2 * bytes);
    const auto [a, direct, replayed, workspace] = memory;
    std::vector<int> values(length);
    std::iota(values.begin(), values.end(), 0);
    call_driver("cuMemcpyHtoD_v2", a, values.data(), bytes);
    const auto read = [&](void* array) {
        call_driver("cuMemcpyDtoH_v2", values.data(), array, bytes);
        return values;
    };
    const Plan plan = function.plan({{"a", Tensor{a, Type::I32, {length}}},
                                     {"out", Tensor{direct, Type::I32, {length}}},
                                     {"step", std::int64_t{1}}});
    std::string outcome;
    std::thread([&] { outcome = outcome_of([&] { plan.launch({{"step", 5}}, stream); }); }).join();
    REQUIRE(outcome == "ok");
    const std::vector<int> wanted = read(direct);
    CHECK((wanted.front() == 2 * (length + 4) && wanted.back() == 10));

    for (void* const given_workspace : {workspace, static_cast<void*>(nullptr)}) {
        void* graph = nullptr;
        void* executable = nullptr;
        call_driver("cuStreamBeginCapture_v2", stream, 0);
        plan.launch({{"out", replayed}, {"step", 5}}, stream, given_workspace);
        call_driver("cuStreamEndCapture", stream, &graph);
        call_driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
        for (int replay = 0; replay < 2; ++replay) {
            call_driver("cuMemsetD32_v2", replayed, 0U, static_cast<std::size_t>(length));
            call_driver("cuGraphLaunch", executable, stream);
            CHECK((read(replayed) == wanted));
        }
        call_driver("cuGraphExecDestroy", executable);
        call_driver("cuGraphDestroy", graph);
    }
    call_driver("cuCtxDestroy_v2", context);
}

}  // namespace polyc::runtime::test
