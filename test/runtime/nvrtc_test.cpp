#include "runtime/cuda/nvrtc.h"

#include "helpers.h"
#include "intrinsics.h"

namespace polyc::runtime::test {
namespace {

std::string compiling(const std::string& source, const std::string& arch = "sm_90") {
    return outcome_of([&] { compile_to_cubin(source, arch); });
}

}  // namespace

TEST_CASE("NVRTC gives PTX and cubins", "[nvrtc]") {
    const std::string ptx = compile_to_ptx(intrinsics_source, "sm_90");
    CHECK_THAT(ptx, has_text(".target sm_90") && has_text(".entry intrinsics") && has_text("shfl.sync"));
    CHECK(ptx.find('\0') == std::string::npos);
    CHECK(compile_to_cubin(intrinsics_source, "sm_90a").starts_with("\177ELF"));
}

TEST_CASE("serialized products, cold and from the cache", "[.][own-process]") {
    const ScopedVariable size("POLYC_CACHE_MB", "1");
    // A call between two products makes the assembler wait for each.
    const std::string source = R"(
        extern "C" __global__ void k(float* out, unsigned long long tile, void (*call)()) {
            float s[4] = {};
            asm volatile("wgmma.fence.sync.aligned;");
            for (int turn = 0; turn < 2; ++turn) {
                asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;"
                             : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "l"(tile));
                call();
            }
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
            out[threadIdx.x] = s[0] + s[1] + s[2] + s[3];
        })";
    CHECK(compiling(source, "sm_90a") == "ok");
}

TEST_CASE("products that the assembler serializes are warned of", "[nvrtc]") {
    const TemporaryFolder folder;
    const ScopedVariable cache("POLYC_CACHE_DIR", folder.path());
    for (const char* turn : {"cold", "from the cache"}) {
        INFO(turn);
        CHECK(std::filesystem::is_empty(folder.path()) == (turn == std::string("cold")));
        const auto result = run_program({std::filesystem::read_symlink("/proc/self/exe"), "serialized products*"});
        CHECK_THAT(result.value_or(ProgramResult()).output, has_text("warning: the tensor cores") && has_text("(C75"));
    }
}

TEST_CASE("a bad architecture is refused", "[nvrtc]") {
    for (const char* arch : {"", "90", "sm_", "sm_9x", "sm_090", "compute_90", "sm_90 -G", "sm_99999999999"})
        CHECK_FAULT(compiling("", arch), "refused", "is not the name of an architecture");
    for (const char* arch : {"sm_11", "sm_999", "sm_80a"}) CHECK_FAULT(compiling("", arch), "refused", "sm_80, ");
    CHECK_FAULT(compiling("", "sm_61"), "refused", "sm_61 is too old: polyc needs sm_70 or later");
    CHECK(nvrtc_supports("sm_80"));
    CHECK_FALSE(nvrtc_supports("sm_11"));
}

TEST_CASE("text that NVRTC rejects is a bug, unless it is only too large", "[nvrtc]") {
    CHECK_FAULT(compiling("__device__ int x = undeclared;"), "internal", "undeclared");
    for (const char* source : {"__global__ void k(int* p) { __shared__ int s[20000]; s[p[0]] = 1; p[1] = s[p[2]]; }",
                               "__constant__ int c[20000] = {1}; __global__ void k(int* p) { p[0] = c[p[1]]; }",
                               "__global__ void k(int* p) { int a[200000]; a[p[0]] = 1; p[1] = a[p[2]]; }",
                               "struct Many { int v[10000]; }; __global__ void k(Many m, int* p) { *p = m.v[0]; }"})
        CHECK_FAULT(compiling(source), "refused", "too large for sm_90");
}

TEST_CASE("without NVRTC", "[.][own-process]") {
    CHECK_FAULT(compiling(""), "environment", "POLYC_NVRTC");
}

TEST_CASE("a missing NVRTC is a fault of the environment", "[nvrtc]") {
    const TemporaryFolder folder;
    const ScopedVariable variable("POLYC_NVRTC", folder.path() / "libnvrtc.so");
    run_in_new_process("without NVRTC");
}

}  // namespace polyc::runtime::test
