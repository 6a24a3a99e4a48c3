#pragma once

// How large and how fast the hardware is. These figures rank plans and go into reports, and none decides what is legal.

#include "target/target.h"

namespace polyc {

/// In bytes, or operations, a second. A fused multiply-add is two operations.
struct Rates {
    double copy = 0;  ///< Counts what it reads and what it writes.
    double read = 0;
    double write = 0;
    double f32 = 0;
    double f64 = 0;
    /// Of the tensor cores, for dense matrices of 16-bit floats and of 8-bit numbers.
    double product_of_16_bits = 0;
    double product_of_8_bits = 0;
};

struct Card {
    std::string_view name;
    std::string_view architecture;
    std::int64_t multiprocessors = 0;
    // Of one multiprocessor.
    std::int64_t warps = 0;
    std::int64_t blocks = 0;
    std::int64_t shared_bytes = 0;
    /// What the driver takes of that for each block, and the unit in which it is handed out.
    std::int64_t reserved_shared_bytes = 0;
    std::int64_t shared_granule = 0;
    Rates rates;
    /// Under load.
    double megahertz = 0;
    double cache_bytes = 0;  ///< Of the L2 cache.

    Target target() const { return Target::gpu(architecture); }
};

/// The rates are the datasheets', but for the H200's first five, which are those of `measure_roofline`.
inline constexpr std::array<Card, 5> cards = {{
    {"h200",
     "sm_90",
     132,
     64,
     32,
     228 << 10,
     1024,
     128,
     {4.16e12, 4.59e12, 4.66e12, 64.9e12, 33.3e12, 989e12, 1979e12},
     1700,
     60 << 20},
    {"h100",
     "sm_90",
     132,
     64,
     32,
     228 << 10,
     1024,
     128,
     {3.35e12, 3.35e12, 3.35e12, 67e12, 34e12, 989e12, 1979e12},
     1700,
     50 << 20},
    {"a100",
     "sm_80",
     108,
     64,
     32,
     164 << 10,
     1024,
     128,
     {2.04e12, 2.04e12, 2.04e12, 19.5e12, 9.7e12, 312e12, 624e12},
     1400,
     40 << 20},
    {"rtx4090",
     "sm_89",
     128,
     48,
     24,
     100 << 10,
     1024,
     128,
     {1.01e12, 1.01e12, 1.01e12, 82.6e12, 1.29e12, 165e12, 661e12},
     2500,
     72 << 20},
    {"t4",
     "sm_75",
     40,
     32,
     16,
     64 << 10,
     0,
     256,
     {0.32e12, 0.32e12, 0.32e12, 8.1e12, 0.25e12, 65e12, 130e12},
     1500,
     4 << 20},
}};

/// Refuses an unknown name.
const Card& find_card(std::string_view name);
/// The first of those whose architecture is nearest.
const Card& card_like(const Target& target);

struct Occupancy {
    std::int64_t blocks = 0;  ///< On one multiprocessor at a time.
    double share = 0;         ///< Of the warps that it can hold.
    std::string limit;        ///< "warps", "blocks", "registers" or "shared memory".
};

/// `registers` are those of a thread, or 0 if they are not known.
Occupancy occupancy_of(const Card& card, std::int64_t threads, std::int64_t registers, std::int64_t shared_bytes);

}  // namespace polyc
