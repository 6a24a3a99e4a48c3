#include "emu_cases.h"
#include "runtime/system/host_compiler.h"

namespace polyc::runtime::test {

TEST_CASE("emu stops accesses that are out of bounds", "[emu]") {
    EmuCases cases(
        {1, 1, 1},
        {{"global_read", "out[0] = in[n];"},
         {"global_write", "out[n] = 1;"},
         {"global_vector", "__stcs((uint4*)&out[n], __ldg((const uint4*)in));"},
         {"shared_row", "__shared__ float s[4][8]; s[0][n] = 1;"},
         {"shared_pointer", "__shared__ float s[8];\n__shared__ float next[8]; float* p = s; p[n] = 1;"},
         {"dynamic", "extern __shared__ __align__(16) unsigned char polyc_shared[]; ((float*)polyc_shared)[n] = 1;"},
         {"private_array", "float a[8]; a[n] = 1;"},
         {"table", "out[0] = in_global[n] + in_constant[n];"},
         {"read_only", "(n ? out : (float*)in)[3] = 1;"},
         {"table_write", "if (!n) in_constant[0] = 1;"}},
        "__device__ const float in_global[8] = {1, 2, 3, 4, 5, 6, 7, 8};\n__constant__ float in_constant[8] = {10};",
        32);

    CHECK(cases.run("global_read", 255) == "ok");
    CHECK_FAULT(cases.run("global_read", 256), "internal", "element 256 of 'in', which has 256 elements");
    CHECK(cases.run("global_write", 0) == "ok");
    CHECK_FAULT(cases.run("global_write", -1), "internal", "element -1 of 'out'");
    CHECK_FAULT(cases.run("global_write", 2000000000), "internal", "out of bounds");
    CHECK(cases.run("global_vector", 252) == "ok");
    CHECK(cases.out(255) == 3);
    CHECK_FAULT(cases.run("global_vector", 256), "internal", "out of bounds");
    for (const char* name : {"shared_row", "shared_pointer", "dynamic", "private_array", "table"}) {
        INFO(name);
        CHECK(cases.run(name, 7) == "ok");
        CHECK_FAULT(cases.run(name, 8), "internal", "out of bounds");
        CHECK_FAULT(cases.run(name, -1), "internal", "out of bounds");
    }
    CHECK_THAT(cases.run("shared_pointer", 8), has_text("element 8 of shared 's'"));
    CHECK(cases.run("table", 0) == "ok");
    CHECK(cases.out(0) == 11);
    CHECK_FAULT(cases.run("read_only", 0), "internal", "element 3 of 'in', which is read-only");
    CHECK(cases.run("read_only", 1) == "ok");
    CHECK_FAULT(cases.run("table_write", 0), "internal", "read-only");
}

TEST_CASE("emu stops misaligned accesses", "[emu]") {
    EmuCases cases({1, 1, 1},
                   {{"load", "uint4 v = *(const uint4*)(in + n); out[0] = v.x;"},
                    {"store", "*(uint4*)(out + n) = make_uint4(1, 2, 3, 4);"},
                    {"cached_load", "out[0] = __ldg((const uint4*)(in + n)).x;"},
                    {"streaming_store", "__stwb((uint4*)(out + n), make_uint4(1, 2, 3, 4));"},
                    {"pair", "*(uint2*)(out + n / 2) = make_uint2(1, 2);"},
                    {"scalar", "*(float*)((char*)out + n) = 1;"},
                    {"in_shared", "__shared__ __align__(16) float s[8]; *(uint4*)&s[n] = make_uint4(1, 2, 3, 4);"},
                    {"in_private", "__align__(16) float a[8]; *(uint4*)&a[n] = make_uint4(1, 2, 3, 4);"},
                    {"undeclared", "__shared__ float s[64]; *(uint4*)&s[n] = make_uint4(1, 2, 3, 4);"}});

    for (const char* name : {"load", "store", "cached_load", "streaming_store", "pair", "scalar", "in_shared"}) {
        INFO(name);
        CHECK(cases.run(name, 4) == "ok");
        CHECK_FAULT(cases.run(name, 2), "internal", "misaligned");
    }
    CHECK(cases.run("in_private", 4) == "ok");
    if (!find_host_compiler().is_clang) CHECK_FAULT(cases.run("in_private", 2), "internal", "misaligned");
    CHECK_FAULT(cases.run("undeclared", 0), "internal", "misaligned");
}

TEST_CASE("emu gives each block fresh shared memory, and each thread a large stack", "[emu]") {
    EmuCases cases({4, 1, 1}, {{"stale", R"(
            __shared__ float s[4];
            if (n || blockIdx.x == 0) s[t] = 1;
            out[4 * blockIdx.x + t] = s[t];)"},
                               {"update", "__shared__ float s[4]; if (n) s[t] = 0; s[t] += 1;"},
                               {"large_private", R"(
            float a[131072];
            a[0] = t; a[131071] = 10; __syncthreads();
            out[t] = a[0] + a[131071];)"}});

    CHECK_FAULT(cases.run("stale", 0, {2, 1, 1}), "internal", "nothing has written in this block");
    CHECK(cases.run("stale", 1, {2, 1, 1}) == "ok");
    CHECK_FAULT(cases.run("update", 0), "internal", "nothing has written in this block");
    CHECK(cases.run("update", 1) == "ok");
    CHECK(cases.run("large_private") == "ok");
    CHECK(cases.out(3) == 13);

    const auto too_large = [] { EmuCases({1, 1, 1}, {{"k", "float a[1000000]; a[n] = 1; out[0] = a[0];"}}); };
    CHECK_FAULT(outcome_of(too_large), "refused", "private arrays are too large");
}

TEST_CASE("emu refuses data that is out of range or divides by zero", "[emu]") {
    EmuCases cases({2, 1, 1}, {{"gather", R"(__syncthreads(); out[t] = in[polyc::in_range(n, 256, "in")];)"},
                               {"wide", R"(out[t] = in[polyc::in_range((unsigned long long)n, 256ll, "in")];)"},
                               {"checked", "out[t] = 7 / polyc::nonzero(n);"},
                               {"quotient", "out[t] = (-2147483647 - 1 + t) / n;"},
                               {"modulo", "out[t] = 7ull % (unsigned long long)n;"},
                               {"wraps", "out[t] = n + 1 < n;"}});

    CHECK(cases.run("gather", 255) == "ok");
    CHECK_FAULT(cases.run("gather", 256), "refused", "'in' is out of range: the index is 256, and the extent is 256");
    CHECK_FAULT(cases.run("gather", -1), "refused", "the index is -1,");
    CHECK_FAULT(cases.run("wide", -1), "refused", "the index is 18446744073709551615,");
    for (const char* name : {"checked", "quotient", "modulo"}) {
        INFO(name);
        CHECK_FAULT(cases.run(name, 0), "refused", "division by zero");
        CHECK(cases.run(name, 2) == "ok");
    }
    CHECK_FAULT(cases.run("quotient", -1), "refused", "division overflows");
    CHECK(cases.run("wraps", 2147483647) == "ok");
    CHECK(cases.out(0) == 1);
}

}  // namespace polyc::runtime::test
