#pragma once

// A rough GPU of the Hopper class. The figures only rank plans, and none of them decides what is legal.

#include <cstdint>

namespace polyc::autoschedule::machine {

constexpr double multiprocessors = 132;
constexpr double cycles_per_microsecond = 1700;
constexpr std::int64_t warp = 32;
constexpr std::int64_t vector_bytes = 16;
/// What a multiprocessor holds at once.
constexpr double resident_threads = 2048;
constexpr double resident_blocks = 32;

// In microseconds.
constexpr double launch_time = 2.5;
constexpr double load_and_store_time = 0.35;
/// The loads of a reduction overlap.
constexpr double reduction_step_time = 0.06;
constexpr double arithmetic_time = 0.01;
constexpr double all_reduce_time = 0.1;

// For one access by a warp.
constexpr double coalesced_cycles = 4;

}  // namespace polyc::autoschedule::machine
