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
