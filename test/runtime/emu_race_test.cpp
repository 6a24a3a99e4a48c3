#include "emu_cases.h"

namespace polyc::runtime::test {

TEST_CASE("emu finds races in shared memory, in either order", "[emu]") {
    // With n = 1 each kernel has the barrier that it needs.
    EmuCases cases({64, 1, 1},
                   {{"read_after_write", R"(
            __shared__ float s[64];
            s[t] = 0; __syncthreads();
            s[t] = in[t]; if (n) __syncthreads();
            out[t] = s[63 - t];)"},
                    {"write_after_read", R"(
            __shared__ float s[64];
            s[t] = in[t]; __syncthreads();
            out[t] = s[63 - t]; if (n) __syncthreads();
            s[t] = 0;)"},
                    {"write_after_write", R"(
            __shared__ float s;
            if (t == 3) s = 1;
            if (n) __syncthreads();
            if (t == 40) s = 1;)"},
                    {"across_shuffle", R"(
            __shared__ float s[64];
            s[t] = __shfl_xor_sync(~0u, in[t], 1);
            if (n) __syncthreads(); else __shfl_xor_sync(~0u, t, 1);
            out[t] = s[t ^ 1];)"},
                    {"writer_also_read", R"(
            __shared__ float s;
            if (t == 0) s = 1;
            __syncthreads();
            float v = t < 2 ? s : 0;
            if (n) __syncthreads(); else __shfl_xor_sync(~0u, t, 1);
            if (t == 0) s = v;)"},
                    {"dynamic_vectors", R"(
            extern __shared__ __align__(16) unsigned char polyc_shared[];
            ((uint4*)polyc_shared)[t] = make_uint4(0, 0, 0, 0); __syncthreads();
            ((uint4*)polyc_shared)[t] = ((const uint4*)in)[t]; if (n) __syncthreads();
            out[t] = ((float*)polyc_shared)[255 - 4 * t];)"}},
                   "", 1024);

    for (const char* order : {"up", "down"}) {
        const ScopedVariable variable("POLYC_EMU_ORDER", order);
        for (const char* name : {"read_after_write", "write_after_read", "write_after_write", "across_shuffle",
                                 "writer_also_read", "dynamic_vectors"}) {
            INFO(name << ", " << order);
            CHECK_FAULT(cases.run(name, 0), "internal", "with no barrier between: a data race");
            CHECK(cases.run(name, 1) == "ok");
        }
    }
    CHECK(cases.run("dynamic_vectors", 1) == "ok");
    CHECK(cases.out(1) == 251);

    const ScopedVariable upward("POLYC_EMU_ORDER", "up");
    CHECK_THAT(cases.run("write_after_write"),
               has_text("thread (40,0,0) of block (0,0,0) writes element 0 of shared 's', which thread (3,0,0)"));
}

TEST_CASE("emu finds races in global memory", "[emu]") {
    EmuCases cases({32, 1, 1},
                   {{"blocks_write", "out[n * blockIdx.x + t] = 1;"},
                    {"blocks_read_and_write", R"(
            float v = out[n ? 100 : 0];
            __syncthreads();
            if (blockIdx.x == 1 && t == 0) out[0] = v;)"},
                    {"threads", "out[t] = 1; if (n) __syncthreads(); out[32 + t] = out[31 - t];"},
                    {"atomics", "atomicAdd(&out[0], 1.0f); if (t == 5 && blockIdx.x == 1) out[1] = out[n];"},
                    {"cached", "out[t] = 1; __syncthreads(); out[32 + t] = n ? __ldcs(&out[t]) : __ldg(&out[t]);"}});
    const Dim3 two = {2, 1, 1};

    for (const char* order : {"up", "down"}) {
        const ScopedVariable variable("POLYC_EMU_ORDER", order);
        CHECK_FAULT(cases.run("blocks_write", 31, two), "internal", "element 31 of 'out'");
        CHECK(cases.run("blocks_write", 32, two) == "ok");
        CHECK_FAULT(cases.run("blocks_read_and_write", 0, two), "internal", "in the same launch: a data race");
        CHECK(cases.run("blocks_read_and_write", 1, two) == "ok");
        CHECK_FAULT(cases.run("threads", 0), "internal", "a data race");
        CHECK(cases.run("threads", 1) == "ok");
        CHECK_FAULT(cases.run("atomics", 0, two), "internal", "atomically updates");
        CHECK(cases.run("atomics", 2, two) == "ok");
        CHECK(cases.out(0) == 64);
        CHECK_FAULT(cases.run("cached", 0), "internal", "with __ldg");
        CHECK(cases.run("cached", 1) == "ok");
    }
}

TEST_CASE("emu sees races through an input that is also the output", "[emu]") {
    const EmulatedModule module(R"(
        extern "C" __global__ void shift(const int* x, int* y, int by) { y[threadIdx.x] = x[threadIdx.x + by]; })",
                                {{"shift", {4, 1, 1}}});
    std::array<int, 5> data{};
    void* pointer = data.data();
    const std::array buffers = {Buffer{"x", pointer, sizeof data, 4, false},
                                Buffer{"y", pointer, sizeof data, 4, true}};
    const auto run = [&](int by) {
        std::array<void*, 3> arguments = {&pointer, &pointer, &by};
        return outcome_of([&] { module.launch({.arguments = arguments.data()}, buffers); });
    };
    CHECK(run(0) == "ok");
    CHECK_FAULT(run(1), "internal", "a data race");
}

TEST_CASE("emu finds divergent barriers and broken shuffles", "[emu]") {
    EmuCases cases({40, 1, 1},
                   {{"two_sites", "if (t < n) __syncthreads(); else __syncthreads();"},
                    {"two_helper_calls", "if (t < n) helper(); else helper();"},
                    {"early_exit", "if (t >= n) return; __syncthreads();"},
                    {"trip_counts", "for (int i = t; i < n; i += 40) __syncthreads();"},
                    {"partial_warp", "out[t] = __shfl_xor_sync(t < 32 ? ~0u : n, in[t], 1);"},
                    {"lane_leaves", "if (t < n) __shfl_sync(~0u, t, 0);"},
                    {"lane_at_barrier", "if (t < n) __shfl_sync(~0u, t, 0); __syncthreads();"},
                    {"groups", "out[t] = __shfl_xor_sync(0xffu << (t & 24), in[t], n);"},
                    {"own_lane", "if (t == 1) __shfl_sync(n, t, n - 1);"}},
                   "__device__ __forceinline__ void helper() { __syncthreads(); }");

    for (const char* name : {"two_sites", "two_helper_calls", "early_exit", "trip_counts"}) {
        INFO(name);
        CHECK_FAULT(cases.run(name, 39), "internal", "a divergent barrier");
        CHECK(cases.run(name, 40) == "ok");
    }
    CHECK_THAT(cases.run("early_exit", 39), has_text("(`if (t >= n) return; __syncthreads();`)"));

    CHECK_FAULT(cases.run("partial_warp", -1), "internal", "lane 8 does not exist");
    CHECK(cases.run("partial_warp", 0xff) == "ok");
    CHECK(cases.out(38) == 39);
    CHECK_FAULT(cases.run("lane_leaves", 31), "internal", "lane 31 has exited");
    CHECK(cases.run("lane_leaves", 32) == "ok");
    CHECK_FAULT(cases.run("lane_at_barrier", 31), "internal", "lane 31 waits at the barrier");
    CHECK(cases.run("lane_at_barrier", 32) == "ok");
    CHECK_FAULT(cases.run("groups", 8), "internal", "outside the mask");
    CHECK(cases.run("groups", 4) == "ok");
    CHECK(cases.out(9) == 13);
    CHECK_FAULT(cases.run("own_lane", 1), "internal", "lacks its own lane");
    CHECK(cases.run("own_lane", 2) == "ok");
}

}  // namespace polyc::runtime::test
