// Whole pipelined products, c[n, m] = a[n, p] * b[m, p]^T, with each of their steps left out in turn.

#include <bit>
#include <vector>

#include "async_prelude.h"
#include "helpers.h"
#include "runtime/emu/emulator.h"
#include "runtime/tensor_map.h"
#include "support/scalar_types.h"
#include "support/text.h"

namespace polyc::runtime::test {
namespace {

/// One thread loads boxes, two warpgroups multiply, and each warp stores boxes.
constexpr const char* linear_by_boxes = R"(
extern "C" __global__ void __launch_bounds__(288, 1)
linear(const polyc::bf16* __restrict__ a, const polyc::bf16* __restrict__ b, polyc::bf16* __restrict__ c, int n, int m, int p,
        const __grid_constant__ polyc::TensorMap a_map, const __grid_constant__ polyc::TensorMap b_map, const __grid_constant__ polyc::TensorMap c_map) {
    extern __shared__ __align__(1024) unsigned char polyc_shared[];
    auto& a_fetch = *reinterpret_cast<polyc::Swizzled<polyc::bf16, 128, 64> (*)[4]>(polyc_shared + 0);
    auto& b_fetch = *reinterpret_cast<polyc::Swizzled<polyc::bf16, 256, 64> (*)[4]>(polyc_shared + 65536);
    auto& c_boxes = *reinterpret_cast<polyc::Swizzled<polyc::bf16, 256, 64> (*)>(polyc_shared + 196608);
    polyc::Ring<4> ring(reinterpret_cast<polyc::Barrier*>(polyc_shared + 229376), 1, 8);
    const int j_thread = threadIdx.x, i_thread_0 = threadIdx.y, i_thread = polyc::uniform(threadIdx.z);
    const int down = (n + 127) / 128, across = (m + 255) / 256;
    if (i_thread >= 8) {
        if (polyc::thread_number() != 256) return;
        for (int block = blockIdx.x; block < down * across; block += gridDim.x)
            for (int k_outer = 0; k_outer < (p + 63) / 64; ++k_outer) {
                ring.claim();
                polyc::load_box<16384>(&a_fetch[ring.slot](0, 0), a_map, ring, 64 * k_outer, 128 * (block % down));
                polyc::load_box<32768>(&b_fetch[ring.slot](0, 0), b_map, ring, 64 * k_outer, 256 * (block / down));
                ring.publish<0>();
            }
        return;
    }
    for (int block = blockIdx.x; block < down * across; block += gridDim.x) {
        float sum[2][32][2];
        for (int v = 0; v < 128; ++v) sum[v / 64][v / 2 % 32][v % 2] = 0;
        for (int k_outer = 0; k_outer < (p + 63) / 64; ++k_outer) {
            ring.acquire();
            polyc::begin_products();
            for (int k = 0; k < 4; ++k)
                polyc::multiply_in_group<256>(polyc::strip<2, 64, 1>(&sum[0][0][0]), polyc::factor<false, 16384>(&a_fetch[ring.slot](i_thread / 4 * 64, 16 * k)),
                                              polyc::factor<false, 32768>(&b_fetch[ring.slot](0, 16 * k)));
            polyc::commit_products();
            polyc::await_products<1>();
            ring.release<1>();
        }
        polyc::await_products<0>();
        polyc::pin(sum);
        ring.release<0>();
        for (int part = 0; part < 4; ++part) {
            polyc::await_box_reads<1>();
            for (int h = 0; h < 2; ++h)
                for (int j = 0; j < 8; ++j)
                    *reinterpret_cast<unsigned*>(&c_boxes(32 * i_thread + 16 * (part % 2) + 8 * h + i_thread_0, 8 * j + 2 * j_thread)) =
                        polyc::pack(polyc::bf16(), sum[h][8 * part + j][0], sum[h][8 * part + j][1]);
            polyc::fence_proxy();
            polyc::store_box(c_map, &c_boxes(32 * i_thread + 16 * (part % 2), 0), 256 * (block / down) + 64 * part, 128 * (block % down) + 16 * i_thread);
        }
    }
    polyc::await_box_reads<0>();
})";

/// 128 threads fill the slots, `a` with copies and `b` with plain stores. The other 128 run CONSUME for each tile.
constexpr const char* linear_by_threads = R"(
extern "C" __global__ void __launch_bounds__(256, 1)
linear(const polyc::bf16* a, const polyc::bf16* b, polyc::bf16* c, int n, int m, int p,
        const __grid_constant__ polyc::TensorMap a_map, const __grid_constant__ polyc::TensorMap b_map, const __grid_constant__ polyc::TensorMap c_map) {
    __shared__ polyc::Swizzled<polyc::bf16, 64, 64> a_fetch[3];
    __shared__ polyc::Swizzled<polyc::bf16, 16, 64> b_fetch[3];
    __shared__ polyc::Barrier barriers[6];
    polyc::Ring<3> ring(barriers, 128, 4);
    const int t = threadIdx.x % 128, lane = t % 32, top = t / 32 * 16;
    if (threadIdx.x >= 128) {
        for (int block = blockIdx.x; block < n / 64; block += gridDim.x)
            for (int k = t % 8 * 8; k < p; k += 64) {
                ring.claim();
                for (int i = t / 8; i < 64; i += 16)
                    polyc::start_copy<16, 8>(&a_fetch[ring.slot](i, k % 64), &a[(64 * block + i) * p + k]);
                *(uint4*)&b_fetch[ring.slot](t / 8, k % 64) = *(const uint4*)&b[t / 8 * p + k];
                polyc::commit_copies();
                polyc::await_copy_groups<1>();
                FENCE
                ring.publish<1>();
            }
        polyc::await_copy_groups<0>();
        FENCE
        ring.publish<0>();
        return;
    }
    for (int block = blockIdx.x; block < n / 64; block += gridDim.x) {
        float sum[8] = {};
        for (int k_outer = 0; k_outer < p / 64; ++k_outer) {
            ring.acquire();
            CONSUME
            ring.release<0>();
        }
        for (int v = 0; v < 8; v += 2)
            *(unsigned*)&c[(64 * block + top + lane / 4 + v / 2 % 2 * 8) * m + v / 4 * 8 + lane % 4 * 2] =
                polyc::pack(polyc::bf16(), sum[v], sum[v + 1]);
    }
})";

constexpr const char* consume_in_group = R"(
    polyc::begin_products();
    for (int k = 0; k < 64; k += 16)
        polyc::multiply_in_group<16>(polyc::strip<4, 2, 1>(sum), polyc::factor<false, 8192>(&a_fetch[ring.slot](0, k)),
                                     polyc::factor<false, 2048>(&b_fetch[ring.slot](0, k)));
    polyc::commit_products();
    polyc::await_products<0>();)";

constexpr const char* consume_in_warps = R"(
    for (int k = 0; k < 64; k += 16) {
        polyc::Vector<polyc::bf16, 8> left, right;
        polyc::load_matrices<false>(left, &a_fetch[ring.slot](top + lane % 16, k + lane / 16 * 8));
        polyc::load_matrices<false>(right, &b_fetch[ring.slot](lane % 8 + lane / 16 * 8, k + lane / 8 % 2 * 8));
        polyc::multiply_in_warp<0>(polyc::strip<4, 2, 1>(sum), left, right);
        polyc::multiply_in_warp<1>(polyc::strip<4, 2, 1>(sum + 4), left, right);
    })";

std::string with_each_replaced(std::string text, const std::string& word, const std::string& replacement) {
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + replacement.size()))
        text.replace(at, word.size(), replacement);
    return text;
}

/// A kernel of the above, built once with an argument that leaves out one of its steps.
class Pipeline {
  public:
    struct Sizes {
        unsigned n, m, p, blocks;
    };

    Pipeline(const std::string& text, const Dim3& block, std::size_t shared_bytes)
        : module_(with_async_prelude(with_optional_steps(text)), {{"linear", block, shared_bytes}}) {}

    /// As `outcome_of` gives it, or "wrong".
    std::string run(Sizes sizes, int omitted = -1) const {
        auto [n, m, p, blocks] = sizes;
        Cells a = small_integers(n * p, 7);
        Cells b = small_integers(m * p, 11);
        Cells c(std::size_t{n} * m, 0xffff);
        std::array<void*, 3> data = {a.data(), b.data(), c.data()};
        std::array maps = {map_of(a, p, 128), map_of(b, p, 256), map_of(c, m, 16)};
        std::array<void*, 10> arguments = {&data[0], &data[1], &data[2], &n,       &m,
                                           &p,       &maps[0], &maps[1], &maps[2], &omitted};
        const std::array buffers = {Buffer{"a", a.data(), 2 * a.size(), 2}, Buffer{"b", b.data(), 2 * b.size(), 2},
                                    Buffer{"c", c.data(), 2 * c.size(), 2, true}};
        const auto outcome = outcome_of([&] { module_.launch({0, {sizes.blocks, 1, 1}, arguments.data()}, buffers); });
        return outcome != "ok" || c == product_of(a, b, sizes) ? outcome : "wrong";
    }

    /// `faults` has, for each step, its text and a part of the report that its absence must give in either order.
    void check_steps(Sizes sizes, const std::vector<std::pair<std::string, std::string>>& faults) const {
        REQUIRE(steps_.size() == faults.size());
        for (const char* order : {"up", "down"}) {
            const ScopedVariable variable("POLYC_EMU_ORDER", order);
            CHECK(run(sizes) == "ok");
            for (std::size_t step = 0; step < steps_.size(); ++step) {
                INFO(order << ", without step " << step << ", " << steps_[step]);
                CHECK_THAT(steps_[step], has_text(faults[step].first));
                const auto outcome = run(sizes, static_cast<int>(step));
                if (faults[step].second == "ok") {
                    CHECK(outcome == "ok");
                } else {
                    CHECK_FAULT(outcome, "internal", faults[step].second);
                }
            }
        }
    }

  private:
    using Cells = std::vector<std::uint16_t>;

    std::string with_optional_steps(const std::string& text) {
        std::string result;
        for (const auto& line : split(with_each_replaced(text, "c_map) {", "c_map, int omitted) {"), '\n')) {
            if (line.ends_with("();")) {
                result += cat("if (omitted != {}) ", steps_.size());
                steps_.push_back(line);
            }
            result += line + "\n";
        }
        return result;
    }

    static Cells small_integers(unsigned count, unsigned seed) {
        Cells cells(count);
        for (auto& cell : cells) {
            seed = seed * 1664525 + 1013904223;
            cell = std::bit_cast<std::uint32_t>(static_cast<float>(seed >> 29U) - 4) >> 16U;
        }
        return cells;
    }

    static TensorMap map_of(Cells& cells, std::uint64_t columns, std::uint32_t box_rows) {
        return encode_for_emulator(
            {cells.data(), 2, 2, {columns, cells.size() / columns}, {2, 2 * columns}, {64, box_rows}, true});
    }

    static Cells product_of(const Cells& a, const Cells& b, Sizes sizes) {
        const auto widened = [](const Cells& cells) {
            std::vector<float> values;
            for (const std::uint32_t cell : cells) values.push_back(std::bit_cast<float>(cell << 16U));
            return values;
        };
        const auto left = widened(a);
        const auto right = widened(b);
        Cells c;
        for (const float* row = left.data(); row != left.data() + left.size(); row += sizes.p) {
            for (const float* column = right.data(); column != right.data() + right.size(); column += sizes.p) {
                float sum = 0;
                for (unsigned k = 0; k < sizes.p; ++k) sum += row[k] * column[k];
                c.push_back(to_narrow_bits(sum, Type::BF16));
            }
        }
        return c;
    }

    /// The claims, acquires, publishes, releases, waits, commits and fences, in the order of the text.
    std::vector<std::string> steps_;
    EmulatedModule module_;
};

Pipeline pipeline_by_threads(const char* fence, const char* consume) {
    return {
        with_each_replaced(with_each_replaced(linear_by_threads, "FENCE", fence), "CONSUME", consume), {256, 1, 1}, 0};
}

}  // namespace

TEST_CASE("emu runs a pipeline of boxes, and misses none of its steps", "[emu]") {
    const Pipeline pipeline(linear_by_boxes, {4, 8, 9}, 230464);
    CHECK(pipeline.run({200, 328, 72, 3}) == "ok");
    // Two tiles of five turns, in four stages.
    pipeline.check_steps({136, 200, 264, 1},
                         {{"claim", "a box load"},
                          {"publish", "a deadlock"},
                          {"acquire", "a product"},
                          {"begin_products", "no begin_products()"},
                          {"commit_products", "in flight"},
                          {"await_products<1>", "a box load"},
                          {"release<1>", "a deadlock"},
                          {"await_products<0>", "in flight"},
                          // It only frees a slot sooner: the next tile's first release<1> would pass that slot on.
                          {"release<0>", "ok"},
                          {"await_box_reads<1>", "still reads: an operation in flight"},
                          {"fence_proxy", "no fence_proxy()"},
                          {"await_box_reads<0>", "exits before it has waited for its box stores"}});
}

TEST_CASE("emu misses no step of a pipeline that threads fill for wgmma", "[emu]") {
    pipeline_by_threads("polyc::fence_proxy();", consume_in_group)
        .check_steps({128, 16, 256, 1}, {{"claim", "a copy"},
                                         {"commit_copies", "in flight"},
                                         {"await_copy_groups<1>", "in flight"},
                                         {"fence_proxy", "no fence_proxy()"},
                                         {"publish<1>", "a deadlock"},
                                         {"await_copy_groups<0>", "in flight"},
                                         {"fence_proxy", "no fence_proxy()"},
                                         {"publish<0>", "a deadlock"},
                                         {"acquire", "a product"},
                                         {"begin_products", "no begin_products()"},
                                         {"commit_products", "in flight"},
                                         {"await_products", "in flight"},
                                         {"release", "a deadlock"}});
}

TEST_CASE("emu misses no step of a pipeline that threads fill for mma.sync", "[emu]") {
    pipeline_by_threads("", consume_in_warps)
        .check_steps({128, 16, 256, 1}, {{"claim", "a copy"},
                                         {"commit_copies", "in flight"},
                                         {"await_copy_groups<1>", "in flight"},
                                         {"publish<1>", "a deadlock"},
                                         {"await_copy_groups<0>", "in flight"},
                                         {"publish<0>", "a deadlock"},
                                         {"acquire", "shared 'a_fetch'"},
                                         {"release", "a deadlock"}});
}

}  // namespace polyc::runtime::test
