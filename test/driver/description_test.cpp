// Tensor maps and persistent grids, from a description of a launch that is filled in by hand.

#include <cstring>

#include "codegen/lower.h"
#include "driver/calls/launches.h"
#include "driver/launch/compiled_cache.h"
#include "driver/tuning/tuning.h"
#include "launcher/selection.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/emu/emulator.h"
#include "runtime/helpers.h"
#include "support/kernels.h"

namespace polyc::test {
namespace {

const std::string mapped_text = R"(namespace polyc { struct alignas(64) TensorMap { unsigned char opaque[128]; }; }
extern "C" __global__ void
k(float* a, float* out, int m, int n, const __grid_constant__ polyc::TensorMap map) {
    out[blockIdx.x] = gridDim.x + 100 * map.opaque[5];
}
)";

/// A copy of `n` rows of `m` cells with a block for each cell, whose one function has a tensor map of `a`.
class Described {
  public:
    Described(std::int64_t n, std::int64_t m, bool is_in_place = false)
        : arguments_{{"a", Tensor{is_in_place ? out.data() : a.data(), Type::F32, {n, m}, {}, Memory::Host}},
                     {"out", Tensor{out.data(), Type::F32, {n, m}, {}, Memory::Host}}},
          choice_(variants_.choose(driver::bind(variants_.kernel(), arguments_, {}))),
          program(codegen::lower(schedule::make_plan(variants_.typed(choice_).first), {})) {
        const ir::Expr columns = ir::variable("m");
        function().tensor_maps = {{"map", "a", {ir::variable("n"), columns}, {columns, ir::integer(1)}, {2, 32}, true}};
        function().loops_over_blocks = true;
    }

    codegen::DeviceFunction& function() { return program.functions[0]; }
    driver::Compiled compiled() const { return driver::summarize(program, codegen::CudaSource{mapped_text, {"k"}}); }

    /// Of a GPU with 3 multiprocessors.
    void launch(const driver::Compiled& description, const std::function<void(const runtime::Launch&)>& launcher) {
        const driver::Launches launches(description, {variants_, arguments_, choice_}, [] { return 3; });
        std::vector<driver::PreparedCall::Bits> values(description.parameters.size());
        values[description.position_of("a")] = driver::address_of(a.data());
        values[description.position_of("out")] = driver::address_of(out.data());
        launches.run(values, runtime::encode_for_emulator, launcher);
    }
    runtime::Dim3 grid() {
        runtime::Dim3 found = {};
        launch(compiled(), [&](const runtime::Launch& made) { found = made.grid; });
        return found;
    }
    runtime::TensorMap map(const driver::Compiled& description) {
        runtime::TensorMap found;
        found.opaque.fill(1);
        launch(description, [&](const runtime::Launch& made) { std::memcpy(&found, made.arguments[4], sizeof found); });
        return found;
    }

    alignas(16) std::array<float, 64> a = {};
    alignas(16) std::array<float, 64> out = {};
    Function source = load_kernel(R"(domain { [i, j] : 0 <= i < n and 0 <= j < m }
                                     arg a : f32[n, m]
                                     arg out : f32[n, m] may_alias a
                                     out[i, j] = a[i, j])",
                                  R"(tag_inames("i:g.1, j:g.0"))");

  private:
    driver::Variants variants_ = driver::variants_of(source);
    Arguments arguments_;
    driver::Choice choice_;

  public:
    codegen::Program program;
};

TEST_CASE("a tensor map follows the parameters, for the array of the call", "[description]") {
    const bool is_in_place = GENERATE(false, true);
    Described call(5, 8, is_in_place);
    const runtime::TemporaryFolder folder;
    const runtime::test::ScopedVariable cache("POLYC_CACHE_DIR", folder.path());
    const runtime::test::ScopedVariable size("POLYC_CACHE_MB", "1");
    driver::cached_or("mapped", [&] { return call.compiled(); });
    const driver::Compiled from_disk = driver::cached_or("mapped", [] { return driver::Compiled(); });

    const runtime::TensorMap map = call.map(from_disk);
    const auto spec = runtime::decode_for_emulator(&map).value_or(runtime::TensorMapSpec());
    CHECK(spec.data == (is_in_place ? call.out : call.a).data());
    CHECK(spec.extents == std::array<std::uint64_t, 5>{8, 5});
    CHECK(spec.strides == std::array<std::uint64_t, 5>{4, 32});
    CHECK(spec.box == std::array<std::uint32_t, 5>{32, 2});
    CHECK(spec.is_swizzled);
}

TEST_CASE("an array without cells has a map of zeros, and one with odd rows has none", "[description]") {
    Described empty(0, 7);
    CHECK(empty.map(empty.compiled()).opaque == runtime::TensorMap().opaque);
    CHECK_THAT(refusal_of([] { Described(2, 7).grid(); }), has_text("'a' cannot be copied in boxes: a stride of 28"));
}

TEST_CASE("a function that loops over its blocks is launched along x", "[description]") {
    const auto grid = [](std::int64_t n, std::int64_t m, std::int64_t resident_blocks) {
        Described call(n, m);
        call.function().resident_blocks = resident_blocks;
        call.program.specialization.folds_grid = n > 65535;
        return call.grid();
    };
    CHECK(grid(5, 8, 0) == runtime::Dim3{40, 1, 1});
    CHECK(grid(5, 8, 2) == runtime::Dim3{6, 1, 1});
    CHECK(grid(1, 4, 2) == runtime::Dim3{4, 1, 1});
    CHECK(grid(0, 8, 2) == runtime::Dim3{0, 0, 0});
    CHECK(grid(100'000, 100'000, 0) == runtime::Dim3{2'147'483'647, 1, 1});
}

TEST_CASE("emu passes a tensor map by value", "[description]") {
    Described call(5, 8);
    call.function().resident_blocks = 1;
    const driver::Compiled compiled = call.compiled();
    const runtime::EmulatedModule module(compiled.text, compiled.entry_points());
    const std::vector<runtime::Buffer> buffers = {{"out", call.out.data(), sizeof call.out, sizeof(float), true}};
    call.launch(compiled, [&](const runtime::Launch& made) { module.launch(made, buffers); });
    const auto expected = static_cast<float>(3 + 100 * call.map(compiled).opaque[5]);
    CHECK(expected > 3);
    CHECK(std::vector(call.out.begin(), call.out.begin() + 4) == std::vector<float>{expected, expected, expected, 0});
}

TEST_CASE("a launcher prints tensor maps, persistent grids and what sm_90a needs", "[description]") {
    Described call(5, 8);
    call.function().resident_blocks = 2;
    driver::Compiled compiled = call.compiled();
    compiled.functions[0].entry.has_group_products = true;
    launcher::Selection selection = launcher::select_variants(call.source, {.arch = "sm_90"});
    selection.candidates.resize(1);
    selection.candidates[0].variant = std::make_shared<const driver::Variant>(compiled, nullptr);
    const std::string text = launcher::print(selection, "").source;
    CHECK_THAT(text, has_text("tensor_map<2>(queue, call.a, true, {{call.m, 4, 32}, {call.n, call.m * 4, 2}})"));
    CHECK_THAT(text, has_text("2 * queue.multiprocessors()"));
    CHECK_THAT(text, has_text("//   -gencode arch=compute_90a,code=sm_90a"));
    CHECK_THAT(text, has_text("map) {\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n"));
}

TEST_CASE("products of warp groups are compiled for sm_90a, and for nothing else", "[description]") {
    const std::vector<runtime::EntryPoint> entries = {{"plain"}, {.name = "products", .has_group_products = true}};
    CHECK(runtime::arch_for({entries[0]}, "sm_90") == "sm_90");
    CHECK(runtime::arch_for(entries, "sm_90") == "sm_90a");
    CHECK_THAT(refusal_of([&] { runtime::arch_for(entries, "sm_100"); }), has_text("sm_100 cannot"));
}

}  // namespace
}  // namespace polyc::test
