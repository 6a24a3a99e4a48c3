#include "async_prelude.h"
#include "emu_cases.h"

namespace polyc::runtime::test {
namespace {

/// Each case is right with n = 1. With n = 0 its report must have the text that is given for it.
void check_async_cases(const Dim3& block, const std::string& start,
                       const std::map<std::string, std::pair<std::string, std::string>>& bodies_and_faults) {
    EmuCases::Bodies bodies;
    for (const auto& [name, both] : bodies_and_faults) bodies[name] = start + both.first;
    EmuCases cases(block, bodies, with_async_prelude("using namespace polyc;"));
    for (const char* order : {"up", "down"}) {
        const ScopedVariable variable("POLYC_EMU_ORDER", order);
        for (const auto& [name, both] : bodies_and_faults) {
            INFO(name << ", " << order);
            CHECK_FAULT(cases.run(name, 0), "internal", both.second);
            CHECK(cases.run(name, 1) == "ok");
        }
    }
}

}  // namespace

TEST_CASE("emu follows barriers that order only some threads", "[emu]") {
    check_async_cases(
        {96, 1, 1}, R"(
        __shared__ float s[96];
        __shared__ Barrier b[2];
        s[t] = 0;
        if (t == 0) ptx::initialize(b[0], 1), ptx::initialize(b[1], 2);
        __syncthreads();)",
        {{"in_warp", {"s[t] = 1; __syncwarp(); out[t] = s[n ? t ^ 1 : (t + 32) % 96];", "a data race"}},
         {"in_mask", {"s[t] = 1; __syncwarp(0xffffu << (t & 16)); out[t] = s[t ^ (n ? 1 : 16)];", "a data race"}},
         {"exited_lane",
          {"s[t] = 1; if (t % 32 == 9) return; __syncwarp(); out[t] = s[t / 32 * 32 + 9 + n];", "a data race"}},
         {"first_threads", {"s[t] = 1; if (t >= 64) return; sync_first<64>(); out[t] = s[64 - n - t];", "a data race"}},
         {"outsider", {"if (t < 65 - n) sync_first<64>();", "is not among those threads"}},
         {"absentee", {"if (t < 63 + n) sync_first<64>();", "like 62 more, waits at sync_first for thread (63,0,0)"}},
         {"two_sites", {"if (t < 31 + n) sync_first<96>(); else sync_first<96>();", "from different places"}},
         {"third_reader",
          {R"(
            if (t % 32 == 0) out[t] = s[0];
            if (t == 0 || t == 64) ptx::arrive(b[1]);
            if (t == 32) ptx::arrive(b[0]);
            __syncwarp();
            if (t == 1) { ptx::await(b[1], 0); if (n) ptx::await(b[0], 0); s[0] = 1; })",
           "which thread (32,0,0) of block (0,0,0) reads with no barrier between"}},
         {"write_after_arrival",
          {R"(
            if (t == 0) { if (n) s[0] = 1; ptx::arrive(b[0]); if (!n) s[0] = 1; }
            if (t == 40) { ptx::await(b[0], 0); out[0] = s[0]; })",
           "a data race"}},
         {"chain",
          {R"(
            if (t == 0) { s[0] = 1; ptx::arrive(b[0]); }
            if (t == 32 && n) ptx::await(b[0], 0);
            if (t == 32 || t == 33) ptx::arrive(b[1]);
            if (t == 64) { ptx::await(b[1], 0); out[0] = s[0]; })",
           "a data race"}},
         {"shuffle_after_wait",
          {R"(
            if (t == 64 && n) ptx::arrive(b[0]);
            if (t == 0) ptx::await(b[0], 0);
            out[t] = __shfl_xor_sync(~0u, t, 1);)",
           "waits for phase 0 of the mbarrier at element 0 of shared 'b', which has 0 of 1 arrivals"}},
         {"skipped_phase",
          {R"(
            if (t == 0) { ptx::arrive(b[0]); ptx::arrive(b[0]); ptx::arrive(b[0]); }
            if (n) __syncthreads(); else __syncwarp();
            if (t == 2) ptx::await(b[0], 0);)",
           "has not seen phase 1 end"}},
         {"unset", {"__shared__ Barrier c; if (t == 0) ptx::arrive(n ? b[0] : c);", "which nothing has set up"}},
         {"set_up_late",
          {R"(
            __shared__ Barrier c;
            if (t == 0) ptx::initialize(c, 1);
            if (n) __syncwarp(); else __shfl_sync(~0u, t, 0);
            if (t == 1) ptx::arrive(c);)",
           "sets up with no barrier between"}},
         {"overwritten", {"if (t == 0 && !n) b[0].state = 0;", "which holds an mbarrier"}},
         {"bytes",
          {"if (t == 0) { ptx::expect(b[0], n ? 0 : 16); ptx::arrive(b[0]); ptx::await(b[0], 0); }",
           "0 of 16 bytes"}}});
}

TEST_CASE("emu keeps the cells of a copy until its wait", "[emu]") {
    check_async_cases(
        {32, 1, 1}, "__shared__ __align__(16) float s[64]; start_copy<4, 1>(&s[t], &in[t]);",
        {{"own", {"if (n) await_copies(); out[t] = s[t];", "still writes: an operation in flight"}},
         {"across_barrier", {"if (n) await_copies(); __syncthreads(); out[t] = s[t ^ 1];", "in flight"}},
         {"late_wait",
          {"__syncthreads(); await_copies(); if (n) __syncwarp(); else __shfl_sync(~0u, t, 0); out[t] = s[t ^ 1];",
           "a data race"}},
         {"uncommitted", {"if (n) commit_copies(); await_copy_groups<0>(); out[t] = s[t];", "in flight"}},
         {"empty_group",
          {"commit_copies(); if (n) commit_copies(); await_copy_groups<1>(); out[t] = s[t];", "in flight"}},
         {"source", {"start_copy<4, 1>(&s[32 + t], &out[t]); if (n) await_copies(); out[t] = 1;", "still reads"}},
         {"at_exit", {"if (n) await_copies();", "exits before it has waited for its copies"}}});
}

TEST_CASE("emu keeps the registers and factors of a product until its wait", "[emu]") {
    check_async_cases(
        {128, 1, 1}, R"(
        __shared__ Swizzled<bf16, 64, 64> tile;
        for (int k = 0; k < 32; ++k) tile.cells[32 * t + k] = {};
        fence_proxy();
        __syncthreads();
        float sum[8] = {};
        Vector<bf16, 8> x = {};
        const auto sums = strip<4, 2, 1>(sum);
        const auto y = factor<false, 8192>(&tile(0, 0));
        const auto finish = [] { commit_products(); await_products<0>(); };
        begin_products();)",
        {{"read_sum",
          {"multiply_in_group<8>(sums, y, y); out[t] = sum[3 + n]; finish();",
           "reads a sum that a product still adds to"}},
         {"late_sum", {"sum[3 + n] = 1; multiply_in_group<8>(sums, y, y); finish();", "since it used the sums"}},
         {"late_factor",
          {"if (!n) x.words[3] = 0; multiply_in_group<8>(sums, x, y); finish();", "since it wrote the left factor"}},
         {"write_factor",
          {"multiply_in_group<8>(sums, x, y); if (n) finish(); x = {}; finish();", "writes a left factor"}},
         {"two_shapes",
          {"multiply_in_group<8>(sums, y, y); if (n) finish(); multiply_in_group<16>(sums, y, y); finish();",
           "another shape"}},
         {"other_warps",
          {"multiply_in_group<8>(sums, x, y); finish(); if (n) sync_first<128>(); if (t == 0) tile(0, 0) = {};",
           "a product by"}},
         {"late_fence",
          {R"(
            if (t == 0) { tile(0, 0) = {}; if (n) fence_proxy(); }
            sync_first<128>();
            fence_proxy();
            multiply_in_group<8>(sums, x, y); finish();)",
           "no fence_proxy()"}},
         {"at_exit",
          {"multiply_in_group<8>(sums, y, y); commit_products(); if (n) await_products<0>();", "exits before"}},
         {"three_warps",
          {"if (t < 96 || n) multiply_in_group<8>(sums, y, y); finish();",
           "waits at multiply_in_group for thread (96,0,0)"}},
         {"two_factors",
          {"multiply_in_group<8>(sums, x, factor<false, 0>(&tile(n ? 8 : t / 32 * 8, 0))); finish();",
           "different shapes or descriptors"}},
         {"odd_row",
          {"multiply_in_group<8>(sums, x, factor<false, 0>(tile.cells + (n ? 512 : 64))); finish();",
           "a misaligned descriptor"}},
         {"odd_column",
          {"multiply_in_group<8>(sums, x, factor<false, 0>(&tile(0, n ? 48 : 56))); finish();",
           "a misaligned descriptor"}},
         {"past_tile",
          {"multiply_in_group<16>(sums, x, factor<false, 0>(&tile(n ? 48 : 56, 0))); finish();", "out of bounds"}},
         {"odd_matrix", {"load_matrices<false>(x, &tile(t % 32, n ? 8 : 4));", "not at a multiple of 16 bytes"}}});
}

}  // namespace polyc::runtime::test
