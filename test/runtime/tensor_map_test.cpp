#include "runtime/tensor_map.h"

#include <numeric>

#include "async_prelude.h"
#include "helpers.h"
#include "runtime/emu/emulator.h"

namespace polyc::runtime::test {

TEST_CASE("a tensor map must suit the hardware", "[emu]") {
    alignas(16) std::array<char, 32> cells{};
    const auto outcome_after = [&](auto change) {
        TensorMapSpec spec = {cells.data(), 2, 2, {100, 7}, {2, 208}, {64, 8}, true};
        change(spec);
        return outcome_of([&] { encode_for_emulator(spec); });
    };
    CHECK(outcome_after([](auto&) {}) == "ok");
    CHECK_FAULT(outcome_after([&](auto& spec) { spec.data = &cells[8]; }), "internal", "address");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.rank = 6; }), "internal", "rank of 6");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.cell_bytes = 3; }), "internal", "3 bytes");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.extents[1] = 0; }), "internal", "extent of 0");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.strides[0] = 4; }), "internal", "not of one cell");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.strides[1] = 200; }), "internal", "stride of 200");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.box[1] = 257; }), "internal", "side of 257");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.box[0] = 4; }), "internal", "not a multiple of 16");
    CHECK_FAULT(outcome_after([](auto& spec) { spec.box[0] = 128; }), "internal", "and not 128");
}

TEST_CASE("emu copies boxes, and clips them to their arrays", "[emu]") {
    const EmulatedModule module(with_async_prelude(R"(
        extern "C" __global__ void copy(const __grid_constant__ polyc::TensorMap from, const __grid_constant__ polyc::TensorMap to,
                                        int column, int row, int place, int bytes, int stores, int waits) {
            __shared__ __align__(128) int tile[64];
            __shared__ polyc::Barrier barriers[2];
            polyc::Ring<1> ring(barriers, 1, 1);
            polyc::ptx::expect(barriers[0], bytes);
            polyc::ptx::load_box<3>(tile + place, from, barriers[0], {column, row, 1});
            polyc::ptx::arrive(barriers[0]);
            if (!waits) return;
            ring.acquire();
            for (int store = 0; store < stores; ++store) polyc::store_box(to, tile + place, 0, 0);
            polyc::await_box_reads<0>();
        })"),
                                {{"copy"}});
    // The source is 2 x 3 x 6, and the target 3 x 7. Both have rows that are 8 cells apart.
    alignas(4096) std::array<int, 48> source{};
    alignas(4096) std::array<int, 32> target{};
    std::iota(source.begin(), source.end(), 0);
    struct Call {
        int column = 4, row = -1, place = 32, bytes = 128, stores = 1, waits = 1;
        std::size_t source_cells = 48;
        bool is_writable = true;
        unsigned rank = 3;
    };
    const auto run = [&](Call call) {
        target.fill(-1);
        TensorMap from = encode_for_emulator({source.data(), 4, call.rank, {6, 3, 2}, {4, 32, 96}, {8, 4, 1}});
        TensorMap to = encode_for_emulator({target.data(), 4, 2, {7, 3}, {4, 32}, {8, 4}});
        std::array<void*, 8> arguments = {&from,       &to,         &call.column, &call.row,
                                          &call.place, &call.bytes, &call.stores, &call.waits};
        const std::array buffers = {Buffer{"source", source.data(), 4 * call.source_cells, 4},
                                    Buffer{"target", target.data(), sizeof target, 4, call.is_writable}};
        return outcome_of([&] { module.launch({.arguments = arguments.data()}, buffers); });
    };

    CHECK(run({}) == "ok");
    CHECK(target == std::array{0,  0,  0, 0, 0, 0, 0, -1, 28, 29, 0,  0,  0,  0,  0,  -1,
                               36, 37, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1, -1});
    CHECK(run({.column = -4, .row = 2}) == "ok");
    CHECK(target[3] == 0);
    CHECK(target[5] == 41);
    CHECK_FAULT(run({.column = 2}), "internal", "from column 2");
    CHECK_FAULT(run({.place = 16}), "internal", "not at a multiple of 128 bytes");
    CHECK_FAULT(run({.bytes = 64}), "internal", "to 128, but it expects 64");
    CHECK_FAULT(run({.bytes = 256}), "internal", "128 of 256 bytes");
    CHECK_FAULT(run({.stores = 2}), "internal", "still writes");
    CHECK_FAULT(run({.waits = 0}), "internal", "before the block ends");
    CHECK_FAULT(run({.source_cells = 45}), "internal", "of 'source', which has 45 elements");
    CHECK_FAULT(run({.is_writable = false}), "internal", "read-only");
    CHECK_FAULT(run({.rank = 2}), "internal", "a tensor map of rank 2");
}

}  // namespace polyc::runtime::test
