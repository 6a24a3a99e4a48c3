// The logic around the driver's calls, against a mock of it. cuda_gpu_test.cpp has the real one.

#include "runtime/cuda.h"

#include "helpers.h"
#include "mock_libcuda.h"
#include "runtime/environment.h"
#include "runtime/host_compiler.h"
#include "runtime/shared_library.h"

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

}  // namespace

TEST_CASE("with the mock driver", "[.][own-process]") {
    MockDriver& mock = mock_driver();
    check_contexts(mock);
    check_loading(mock);
    check_launches(mock);
    check_memory(mock);
    CHECK(mock.live_allocations == 0);
    CHECK(mock.stack_depth == 0);
}

TEST_CASE("the driver's rules are kept", "[cuda]") {
    const TemporaryFolder folder;
    const std::string library = folder.path() / "libmock.so";
    const std::string mock_source = POLYC_SOURCE_DIR "/test/runtime/mock_libcuda.cc";
    const auto built = run_program({find_host_compiler().command, "-shared", "-fPIC", mock_source, "-o", library});
    REQUIRE(built.has_value());
    INFO(built->output);
    REQUIRE(built->succeeded);
    const ScopedVariable variable("POLYC_LIBCUDA", library);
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
