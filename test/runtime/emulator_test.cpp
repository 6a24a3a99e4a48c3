#include <thread>

#include "emu_cases.h"
#include "intrinsics.h"

namespace polyc::runtime::test {

TEST_CASE("emu has CUDA's intrinsics", "[emu]") {
    const EmulatedModule module(intrinsics_source, {{"intrinsics", {8, 4, 1}}});
    unsigned failed_line = 0;
    void* pointer = &failed_line;
    unsigned char small = 200;
    double real = 0.25;
    long long large = -(1LL << 40);
    std::array<void*, 4> arguments = {&pointer, &small, &real, &large};
    module.launch({.arguments = arguments.data()}, std::array{Buffer{"failed_line", pointer, 4, 4, true}});
    CHECK(failed_line == 0);
}

TEST_CASE("emu has twins of the prelude's PTX", "[emu]") {
    EmuCases cases({1, 1, 1}, {{"twins", R"(
        using namespace polyc::ptx;
        const bool right[] = {
            POLYC_EMULATED,
            f16_to_f32(0xc000) == -2 && f16_to_f32(1) == 0x1p-24f,
            f32_to_f16(1 + 0x1p-11f) == 0x3c00 && f32_to_f16(1 + 0x3p-11f) == 0x3c02 && f32_to_f16(65520) == 0x7c00,
            f32_to_bf16(1 + 0x1p-8f) == 0x3f80 && f32_to_bf16(1 + 0x3p-8f) == 0x3f82,
            f64_to_f16(1 + 0x1p-11 + 0x1p-40) == 0x3c01 && f64_to_bf16(1 + 0x1p-8 + 0x1p-40) == 0x3f81,
            pack_f16(1, -2) == 0xc0003c00u && pack_bf16(1, -2) == 0xc0003f80u,
            ex2(3) == 8 && ex2(-126) == 0x1p-126f && ex2(-127) == 0};
        for (int i = 0; i < 7; ++i) out[i] = right[i];)"}});
    REQUIRE(cases.run("twins") == "ok");
    for (std::size_t i = 0; i < 7; ++i) {
        INFO(i);
        CHECK(cases.out(i) == 1);
    }
}

TEST_CASE("emu leaves ordinary names to the user", "[emu]") {
    EmuCases cases({1, 1, 1}, {{"run", R"(
        // Not a __shared__ declaration;
        int host = 1, linux = 2, errno = 3, NULL = 4, size_t = 5, assert = 6, memcpy = 7, Size = 8;
        __shared__ float shared[2];
        shared[0] = host + linux + errno + NULL + size_t + assert + memcpy + Size;
        out[0] = shared[0];)"},
                               {"call", ""},
                               {"y0", ""},
                               {"memset", "float a[999] = {}; out[0] = a[n] + 1;"}});
    CHECK(cases.run("run") == "ok");
    CHECK(cases.out(0) == 36);
    CHECK(cases.run("memset") == "ok");
    CHECK(cases.out(0) == 1);
}

TEST_CASE("emu runs threads and blocks in the chosen order", "[emu]") {
    EmuCases cases({40, 1, 1}, {{"ticket", "out[1 + 40 * blockIdx.y + t] = atomicAdd(&out[0], 1.0f);"}});
    const auto first_threads_ticket = [&](const char* order) {
        const ScopedVariable variable("POLYC_EMU_ORDER", order);
        REQUIRE(cases.run("ticket", 0, {1, 2, 1}) == "ok");
        return cases.out(1);
    };
    CHECK(first_threads_ticket("") == 0);
    CHECK(first_threads_ticket("up") == 0);
    CHECK(first_threads_ticket("down") == 79);
    const ScopedVariable variable("POLYC_EMU_ORDER", "sideways");
    CHECK_FAULT(cases.run("ticket"), "environment", "POLYC_EMU_ORDER");
}

TEST_CASE("emu enforces the limits of a GPU", "[emu]") {
    const std::vector<std::pair<EntryPoint, std::string>> launches = {
        {{"plain", {1024, 1, 1}}, "ok"},
        {{"plain", {33, 32, 1}}, "a block of 33 x 32 x 1"},
        {{"plain", {1, 1, 64}}, "ok"},
        {{"plain", {1, 1, 65}}, "a block of 1 x 1 x 65"},
        {{"plain", {0, 1, 1}}, "a block of 0 x 1 x 1"},
        {{"bounded", {64, 1, 1}}, "ok"},
        {{"bounded", {65, 1, 1}}, "__launch_bounds__ of 64"},
        {{"plain", {1, 1, 1}, 232448}, "ok"},
        {{"plain", {1, 1, 1}, 232449}, "over the limit of 232448"},
        {{"full", {1, 1, 1}, 232448 - 49152}, "ok"},
        {{"full", {1, 1, 1}, 232449 - 49152}, "over the limit of 232448"},
        {{"overfull"}, "over the limit of 49152"}};
    std::vector<EntryPoint> entries(launches.size());
    std::ranges::transform(launches, entries.begin(), [](const auto& launch) { return launch.first; });
    const EmulatedModule module(R"(
        extern "C" __global__ void plain() { __syncthreads(); }
        extern "C" __global__ void __launch_bounds__(64) bounded() {}
        extern "C" __global__ void full() { __shared__ float a[12288]; }
        extern "C" __global__ void overfull() { __shared__ float a[12288]; __shared__ char b; })",
                                entries);
    const auto run = [&](std::size_t entry, const Dim3& grid) {
        return outcome_of([&] { module.launch({entry, grid}, {}); });
    };

    for (std::size_t i = 0; i < launches.size(); ++i) {
        INFO(i);
        if (launches[i].second == "ok") {
            CHECK(run(i, {1, 1, 1}) == "ok");
        } else {
            CHECK_FAULT(run(i, {1, 1, 1}), "internal", launches[i].second);
        }
    }
    constexpr std::size_t one_thread = 7;
    CHECK(run(one_thread, {70000, 1, 1}) == "ok");
    CHECK(run(one_thread, {1, 65535, 1}) == "ok");
    CHECK(run(one_thread, {0, 1, 1}) == "ok");
    CHECK_FAULT(run(one_thread, {1, 65536, 1}), "internal", "a grid of 1 x 65536 x 1");
    CHECK_FAULT(run(one_thread, {1, 1, 65536}), "internal", "a grid of");
    CHECK_FAULT(run(one_thread, {1U << 31U, 1, 1}), "internal", "a grid of");
}

TEST_CASE("several threads can launch one emulated module", "[emu]") {
    const EmulatedModule module(R"(
        extern "C" __global__ void count(int* total) { __syncthreads(); atomicAdd(total, (int)threadIdx.x); })",
                                {{"count", {32, 1, 1}}});
    std::array<int, 4> totals{};
    std::vector<std::thread> threads;
    threads.reserve(totals.size());
    for (int& total : totals) {
        threads.emplace_back([&module, pointer = static_cast<void*>(&total)]() mutable {
            void* argument = &pointer;
            module.launch({0, {1000, 1, 1}, &argument}, std::array{Buffer{"total", pointer, 4, 4, true}});
        });
    }
    for (auto& thread : threads) thread.join();
    for (const int total : totals) CHECK(total == 496000);
}

TEST_CASE("emu tells bad text from a bad compiler, and leaves no files", "[emu]") {
    const auto build = [](const char* text) { return outcome_of([&] { EmulatedModule(text, {}); }); };
    const TemporaryFolder folder;
    const auto awkward = folder.path() / "a b;$c";
    std::filesystem::create_directory(awkward);
    const ScopedVariable variable("TMPDIR", awkward);
    CHECK(emulator_available());
    CHECK(build("") == "ok");
    CHECK_FAULT(build("\nint x = undeclared;"), "internal", "kernel.cu:2");
    CHECK(std::filesystem::is_empty(awkward));

    const ScopedVariable compiler("POLYC_CXX", awkward / "absent");
    CHECK_FALSE(emulator_available());
    CHECK_FAULT(build(""), "environment", "POLYC_CXX");
}

}  // namespace polyc::runtime::test
