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
     {4.16e12, 4.59e12, 4.66e12, 64.9e12, 33.3e12, 989e12, 1979e12}},
    {"h100", "sm_90", 132, 64, 32, 228 << 10, 1024, 128, {3.35e12, 3.35e12, 3.35e12, 67e12, 34e12, 989e12, 1979e12}},
    {"a100", "sm_80", 108, 64, 32, 164 << 10, 1024, 128, {2.04e12, 2.04e12, 2.04e12, 19.5e12, 9.7e12, 312e12, 624e12}},
    {"rtx4090",
     "sm_89",
     128,
     48,
     24,
     100 << 10,
     1024,
     128,
     {1.01e12, 1.01e12, 1.01e12, 82.6e12, 1.29e12, 165e12, 661e12}},
    {"t4", "sm_75", 40, 32, 16, 64 << 10, 0, 256, {0.32e12, 0.32e12, 0.32e12, 8.1e12, 0.25e12, 65e12, 130e12}},
}};

/// Refuses an unknown name.
const Card& find_card(std::string_view name);

struct Occupancy {
    std::int64_t blocks = 0;  ///< On one multiprocessor at a time.
    double share = 0;         ///< Of the warps that it can hold.
    std::string limit;        ///< "warps", "blocks", "registers" or "shared memory".
};

/// `registers` are those of a thread, or 0 if they are not known.
Occupancy occupancy_of(const Card& card, std::int64_t threads, std::int64_t registers, std::int64_t shared_bytes);

/// What `auto_schedule` takes every GPU to be: roughly the first card. Times are in microseconds.
struct GpuCosts {
    double multiprocessors = cards[0].multiprocessors;
    /// What a multiprocessor holds at once.
    double resident_threads = cards[0].warps * warp_size;
    double resident_blocks = cards[0].blocks;
    double cycles_per_microsecond = 1700;
    double launch_time = 2.5;
    double load_and_store_time = 0.35;
    /// The loads of a reduction overlap.
    double reduction_step_time = 0.06;
    double arithmetic_time = 0.01;
    double all_reduce_time = 0.1;
    /// For one access by a warp.
    double coalesced_cycles = 4;
    /// Of one multiprocessor in a pipelined product. Its tensor cores take a factor's bytes once for each term.
    double factor_bytes_per_microsecond = 6.3e6;
    double tile_bytes_per_microsecond = 85e3;
    double computed_factors_per_microsecond = 22e3;
    double results_per_microsecond = 25e3;
    /// Of the whole GPU, for a product over a window.
    double window_tile_time = 15;
    double window_terms_per_microsecond = 60e6;
};
constexpr GpuCosts gpu_costs;

}  // namespace polyc
