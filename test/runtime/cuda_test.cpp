// The logic around the driver's calls, against a mock of it. cuda_gpu_test.cpp has the real one.

#include "runtime/cuda/cuda.h"

#include <polyc/function.h>

#include <cstring>

#include "driver/calls/call_cache.h"
#include "driver/devices/devices.h"
#include "helpers.h"
#include "mock_libcuda.h"
#include "runtime/system/environment.h"
#include "runtime/system/shared_library.h"
#include "runtime/tensor_map.h"

namespace polyc::runtime::test {
namespace {

constexpr const char* source = R"(extern "C" __global__ void k() {})";

MockDriver& mock_driver() {
    REQUIRE(gpu_available());
    MockDriver* (*get)() = nullptr;
    SharedLibrary(environment_variable("POLYC_LIBCUDA")).bind(get, "mock_driver");
    return *get();
}

std::string launching(const CudaModule& module, const void* pointer) {
    return outcome_of([&] { module.launch(ContextScope(pointer), {}, nullptr); });
}

void check_contexts(MockDriver& mock) {
    const auto& [on_first, on_second, pooled_on_second] = mock.allocations;
    const int on_host = 0;
    CHECK(ContextScope(nullptr).arch() == "sm_90");
    CHECK(ContextScope(&pooled_on_second).arch() == "sm_80");
    CHECK_FAULT(outcome_of([&] { const ContextScope scope(&on_host); }), "refused", "not memory of a GPU");
    CHECK(mock.stack_depth == 0);

    const ContextScope scope(&on_second);
    const ContextScope same(nullptr);
    CHECK(same.arch() == "sm_80");
    CHECK(mock.stack_depth == 1);
    const auto reaching = [&](const void* pointer) { return outcome_of([&] { same.check_reachable(pointer, "a"); }); };
    CHECK(reaching(&on_second) == "ok");
    CHECK(reaching(&pooled_on_second) == "ok");
    CHECK_FAULT(reaching(&on_first), "refused", "'a' is on GPU 0, but the kernel runs on GPU 1");
    CHECK_FAULT(reaching(&on_host), "refused", "not memory of a GPU");
    CHECK_FAULT(reaching(nullptr), "refused", "null pointer");
}

void check_tensor_maps(MockDriver& mock) {
    const ContextScope scope(&mock.allocations[0]);
    void* data = reinterpret_cast<void*>(MockDriver::memory_start);
    const TensorMap map = encode_for_gpu({data, 8, 3, {100, 7, 2}, {8, 800, 5600}, {16, 4, 1}, true});
    MockTensorMap seen{};
    std::memcpy(&seen, map.opaque.data(), sizeof seen);
    CHECK(seen.data == data);
    CHECK(std::array{seen.type, seen.rank, seen.swizzle, seen.promotion} == std::array{4, 3, 3, 3});
    CHECK(std::array{seen.extents[0], seen.extents[2], seen.strides[0], seen.strides[1]} ==
          std::array{100ULL, 2ULL, 800ULL, 5600ULL});
    CHECK(std::array{seen.box[0], seen.box[1], seen.box[2]} == std::array{16U, 4U, 1U});
    CHECK_FAULT(outcome_of([&] { encode_for_gpu({data, 8, 1, {100}, {8}, {1}}); }), "internal", "not a multiple of 16");
}

void check_loading(MockDriver& mock) {
    const CudaModule module(source, {{"k"}});
    mock.is_capturing = true;
    CHECK(launching(module, &mock.allocations[0]) == "ok");
    CHECK(mock.capture_mode == 0);
    CHECK(launching(module, &mock.allocations[1]) == "ok");
    CHECK(mock.launch_context == mock.primary[1].id);
    CHECK(launching(module, &mock.allocations[0]) == "ok");
    CHECK(launching(CudaModule(source, {{"k"}}), nullptr) == "ok");
    CHECK(mock.loads == 2);

    // The same handle for a new context.
    mock.primary[0].id = 99;
    CHECK(launching(module, nullptr) == "ok");
    CHECK(mock.loads == 3);
}

void check_launches(MockDriver& mock) {
    const CudaModule module(source, {{"k", {1, 2, 3}, 200000}});
    const ContextScope scope(nullptr);
    int stream = 0;
    module.launch(scope, {.grid = {4, 5, 6}}, &stream);
    CHECK((mock.launch_grid_y == 5 && mock.launch_block_z == 3 && mock.launch_stream == &stream));

    const int launches = mock.launches;
    module.launch(scope, {.grid = {4, 0, 6}}, nullptr);
    CHECK(mock.launches == launches);

    CHECK(launching(CudaModule(source, {{"k", {1, 1, 1}, 60000}}), nullptr) == "ok");
    CHECK(launching(module, nullptr) == "ok");
    CHECK_FAULT(launching(CudaModule(source, {{"k", {1, 1, 1}, 300000}}), nullptr), "refused", "300000 bytes");
    mock.next_launch_result = 700;
    CHECK_FAULT(launching(module, nullptr), "environment", "cuLaunchKernelEx failed with CUDA_ERROR_ILLEGAL_ADDRESS");
}

void check_memory(const MockDriver& mock) {
    const ContextScope scope(nullptr);
    CHECK(DeviceMemory(0, nullptr).data() == nullptr);
    DeviceMemory memory(sizeof(int), nullptr);
    CHECK(mock.live_allocations == 1);
    const int sent = 42;
    int received = 0;
    memory.upload(&sent);
    memory.download(&received);
    CHECK(received == sent);
}

Function load_with_temporary() {
    return load_text(R"(
        kernel turn
            domain { [i, j] : 0 <= i, j < n }
            arg a : f32[n]
            temp turned : f32[n] global
            turned[i] = a[n - 1 - i] {id=turn, dep=*}
            a[j] = turned[j] {dep=turn}
        end)");
}

void check_plans(MockDriver& mock) {
    auto* const on_second = reinterpret_cast<char*>(MockDriver::memory_start + MockDriver::memory_bytes);
    const int launches = mock.launches;
    const int loads = mock.loads;
    const Plan plan = load_with_temporary().plan({{"a", Tensor{on_second, Type::F32, {100}}}});
    CHECK((mock.launches == launches && mock.loads == loads + 1 && plan.workspace_bytes() == 512));

    const ContextScope on_first(nullptr);
    const int queries = mock.pointer_queries;
    int stream = 0;
    plan.launch({{"a", on_second + 1024}}, &stream);
    CHECK((mock.launch_context == mock.primary[1].id && mock.launch_stream == &stream && mock.stack_depth == 1));
    CHECK(mock.pointer_queries == queries);
    const auto with_workspace = [&](int at) { return outcome_of([&] { plan.launch({}, nullptr, on_second + at); }); };
    CHECK(with_workspace(400) == "ok");
    CHECK_FAULT(with_workspace(384), "refused", "'a' overlaps the workspace");
    CHECK_FAULT(with_workspace(404), "refused", "multiple of 16");

    mock.primary[1].id = 98;
    CHECK_FAULT(outcome_of([&] { plan.launch(); }), "refused", "destroyed or reset");
}

void check_memory_without_pools(MockDriver& mock) {
    const ScopedVariable variable("MOCK_NO_POOLS", "1");
    check_memory(mock);
    const ContextScope scope(nullptr);
    mock.is_capturing = true;
    CHECK_FAULT(outcome_of([] { const DeviceMemory memory(4, nullptr); }), "environment", "no memory pools");
    mock.is_capturing = false;
}

void check_unlike_gpus() {
    auto* const on_first = reinterpret_cast<char*>(MockDriver::memory_start);
    const auto key_at = [](void* data) {
        const Arguments arguments = {{"a", Tensor{data, Type::F32, {4}}}};
        return std::string(polyc::driver::CallKey(arguments, {}, polyc::driver::backend_of(Device::Cuda), {}).text());
    };
    CHECK(key_at(on_first) == key_at(on_first + 1024));
    CHECK(key_at(on_first) != key_at(on_first + MockDriver::memory_bytes));
}

void check_unloading(const MockDriver& mock) {
    unload_unused_kernels();
    const int others = mock.live_modules;
    std::optional plan =
        load_with_temporary().plan({{"a", Tensor{reinterpret_cast<void*>(MockDriver::memory_start), Type::F32, {4}}}});
    unload_unused_kernels();
    CHECK(mock.live_modules == others + 1);
    plan.reset();
    CHECK(mock.live_modules == others + 1);
    unload_unused_kernels();
    CHECK(mock.live_modules == others);
}

}  // namespace

TEST_CASE("with the mock driver", "[.][own-process]") {
    MockDriver& mock = mock_driver();
    check_contexts(mock);
    check_loading(mock);
    check_launches(mock);
    mock.next_launch_result = 0;
    mock.is_capturing = false;
    check_memory(mock);
    check_memory_without_pools(mock);
    check_tensor_maps(mock);
    check_unlike_gpus();
    check_plans(mock);
    check_unloading(mock);
    CHECK(mock.live_allocations == 0);
    CHECK(mock.stack_depth == 0);
}

TEST_CASE("the driver's rules are kept", "[cuda]") {
    const ScopedVariable variable("POLYC_LIBCUDA", POLYC_MOCK_LIBCUDA);
    run_in_new_process("with the mock driver");
}

TEST_CASE("without a driver", "[.][own-process]") {
    CHECK_FALSE(gpu_available());
    CHECK_FAULT(outcome_of([] { const ContextScope scope(nullptr); }), "environment", "no GPU");
}

TEST_CASE("a missing driver is a fault of the environment", "[cuda]") {
    const TemporaryFolder folder;
    const ScopedVariable variable("POLYC_LIBCUDA", folder.path() / "libcuda.so");
    run_in_new_process("without a driver");
}

}  // namespace polyc::runtime::test
