// The layouts and types of tensor cores, against a plain product.

#include <bit>
#include <cstring>
#include <vector>

#include "async_prelude.h"
#include "helpers.h"
#include "runtime/emu/emulator.h"
#include "support/text.h"

namespace polyc::runtime::test {
namespace {

/// c[64, 128] = a[64, K] * b[128, K]^T, where a row of K terms has 256 bytes: two panels, and eight steps.
constexpr const char* product_forms = R"(
using namespace polyc;
enum Form { shared, registers, warps };
template <bool IS_TRANSPOSED, class Tile> POLYC_FN auto* cell(Tile& tile, int row, int k) {
    return IS_TRANSPOSED ? &tile(k, row) : &tile(row, k);
}
template <Form FORM, class T, class S, bool TA, bool TB> POLYC_FN void product(const T* a, const T* b, S* c) {
    constexpr int K = 256 / sizeof(T), STEP = K / 8, HALF = STEP / 2;
    __shared__ Swizzled<T, TA ? K : 64, TA ? 64 : K> left;
    __shared__ Swizzled<T, TB ? K : 128, TB ? 128 : K> right;
    const int t = threadIdx.x, lane = t % 32, top = t / 32 * 16;
    for (int k = 0; k < K; ++k) {
        if (t < 64) *cell<TA>(left, t, k) = a[t * K + k];
        *cell<TB>(right, t, k) = b[t * K + k];
    }
    fence_proxy();
    sync_first<128>();
    S sum[64];
    for (int v = 0; v < 64; ++v) sum[v] = 1;
    for (int k = 0; k < K; k += STEP) {
        Vector<T, 16 / sizeof(T)> x;
        load_matrices<TA>(x, cell<TA>(left, top + lane / 8 % 2 * 8 + (TA ? 0 : lane % 8), k + lane / 16 * HALF + (TA ? lane % 8 : 0)));
        if constexpr (FORM == warps) {
            for (int j = 0; j < 128; j += 8) {
                Vector<T, 8 / sizeof(T)> y;
                load_matrices<TB>(y, lane >= 16 ? nullptr : cell<TB>(right, j + (TB ? 0 : lane % 8), k + lane / 8 * HALF + (TB ? lane % 8 : 0)));
                multiply_in_warp<0>(strip<4, 2, 1>(sum + j / 2), x, y);
            }
        } else {
            const auto y = factor<TB, (TB ? K : 128) * 128>(cell<TB>(right, 0, k));
            begin_products();
            if constexpr (FORM == registers) multiply_in_group<128>(strip<4, 2, 1>(sum), x, y);
            else multiply_in_group<128>(strip<4, 2, 1>(sum), factor<TA, (TA ? K : 64) * 128>(cell<TA>(left, 0, k)), y);
            commit_products();
            await_products<0>();
        }
    }
    for (int v = 0; v < 64; ++v) c[(top + lane / 4 + 8 * (v / 2 % 2)) * 128 + 8 * (v / 4) + 2 * (lane % 4) + v % 2] = sum[v];
}
)";

struct FactorCase {
    std::string type;
    std::size_t bytes;
    /// Some bit patterns, and what they are worth. Sums of their products are exact.
    std::vector<std::pair<std::uint32_t, float>> values;
};

const std::vector<FactorCase> factor_cases = {
    {"bf16", 2, {{0x3f80, 1}, {0xc040, -3}, {0x3f00, 0.5F}, {0, 0}, {0x40e0, 7}}},
    {"f16", 2, {{0x3c00, 1}, {0xc200, -3}, {0x3800, 0.5F}, {0, 0}, {0x4700, 7}}},
    {"float", 4, {{0x3f801fff, 1}, {0xc0401000, -3}, {0x3f000000, 0.5F}, {0, 0}, {0x44802000, 1025}}},
    {"signed char", 1, {{1, 1}, {0x80, -128}, {0x7f, 127}, {0, 0}, {0xfd, -3}}},
    {"f8e4m3", 1, {{0x38, 1}, {0xc4, -3}, {0x30, 0.5F}, {0, 0}, {0x78, 256}}},
    {"f8e5m2", 1, {{0x3c, 1}, {0xc2, -3}, {0x38, 0.5F}, {0, 0}, {0x47, 7}}}};

struct RandomFactor {
    RandomFactor(const FactorCase& type, std::size_t rows, unsigned seed) : bytes(rows * 256) {
        for (std::size_t at = 0; at < bytes.size(); at += type.bytes) {
            seed = seed * 1664525 + 1013904223;
            // Only one factor has the last, large value.
            const auto& [bits, value] = type.values[(seed >> 16U) % (type.values.size() - (rows == 64 ? 1 : 0))];
            std::memcpy(&bytes[at], &bits, type.bytes);
            values.push_back(value);
        }
    }

    std::vector<std::byte> bytes;
    std::vector<float> values;
};

void check_product(const EmulatedModule& module, std::size_t entry, const FactorCase& type) {
    RandomFactor a(type, 64, 1);
    RandomFactor b(type, 128, 2);
    std::vector<std::int32_t> c(std::size_t{64} * 128);
    std::array<void*, 3> data = {a.bytes.data(), b.bytes.data(), c.data()};
    std::array<void*, 3> arguments = {&data[0], &data[1], &data[2]};
    const std::array buffers = {Buffer{"a", data[0], a.bytes.size(), type.bytes},
                                Buffer{"b", data[1], b.bytes.size(), type.bytes},
                                Buffer{"c", data[2], 4 * c.size(), 4, true}};
    REQUIRE(outcome_of([&] { module.launch({entry, {1, 1, 1}, arguments.data()}, buffers); }) == "ok");
    const std::size_t terms = 256 / type.bytes;
    int wrong = 0;
    for (std::size_t cell = 0; cell < c.size(); ++cell) {
        const float* row = &a.values[cell / 128 * terms];
        const float* column = &b.values[cell % 128 * terms];
        float sum = 1;
        for (std::size_t k = 0; k < terms; ++k) sum += row[k] * column[k];
        if (sum != (type.type == "signed char" ? static_cast<float>(c[cell]) : std::bit_cast<float>(c[cell]))) ++wrong;
    }
    CHECK(wrong == 0);
}

}  // namespace

TEST_CASE("emu multiplies factors of each type and layout", "[emu]") {
    std::string text = product_forms;
    std::vector<EntryPoint> entries;
    std::vector<std::pair<const FactorCase*, std::string>> instances;
    const auto add = [&](const FactorCase& type, const char* form, bool left_is_transposed, bool right_is_transposed) {
        const char* sum = type.type == "signed char" ? "int" : "float";
        const auto instance =
            cat("product<{}, {}, {}, {}, {}>", form, type.type, sum, left_is_transposed, right_is_transposed);
        entries.push_back({cat("k{}", entries.size()), {128, 1, 1}});
        instances.emplace_back(&type, instance);
        text += cat("extern \"C\" __global__ void {0}(const {1}* a, const {1}* b, {2}* c) {{ {3}(a, b, c); }}\n",
                    entries.back().name, type.type, sum, instance);
    };
    for (const char* form : {"shared", "registers", "warps"}) {
        for (const auto& type : factor_cases) add(type, form, false, false);
        add(factor_cases[0], form, true, false);
        add(factor_cases[1], form, false, true);
    }
    const EmulatedModule module(with_async_prelude(text), entries);
    for (std::size_t entry = 0; entry < entries.size(); ++entry) {
        INFO(instances[entry].second);
        check_product(module, entry, *instances[entry].first);
    }
}

}  // namespace polyc::runtime::test
