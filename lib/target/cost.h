#pragma once

// The cost model: how long a card takes for a launch. `auto_schedule` ranks its candidates by it, from loops and
// strides, and `explain` applies it to what it has traced.

#include "target/cards.h"

namespace polyc {

/// What one launch asks of a GPU.
struct Load {
    double blocks = 1;
    // Of one block. Registers are a thread's, and 0 if they are not known.
    std::int64_t threads = 1;
    std::int64_t registers = 0;
    std::int64_t shared_bytes = 0;
    /// What all blocks together move to and from the card's memory.
    double memory_bytes = 0;
    /// What one block moves to and from the L2 cache, in whole sectors.
    double cache_bytes = 0;
    /// For how long one block keeps the busiest unit of its multiprocessor at work.
    double cycles = 0;
    /// The time that a block's steps take one after another, if it has the GPU to itself.
    double chain_microseconds = 0;
    /// How often it is launched.
    double count = 1;
};

/// The limits on a launch, each as the microseconds that it would take if there were no other.
struct Estimate {
    double launching = 0;
    /// Of handing the blocks out.
    double dispatch = 0;
    double memory = 0;
    double cache = 0;
    double issue = 0;
    double latency = 0;

    double microseconds() const;
    /// The name of the largest.
    std::string_view bound() const;
};

Estimate estimate(const Load& load, const Card& card);

/// In microseconds, as measured on an H200. They differ little from card to card.
namespace latencies {
constexpr double launch = 2.5;
// Of a load, by where it finds its cell.
constexpr double memory = 0.5;
constexpr double cache = 0.3;
constexpr double nearby = 0.15;
constexpr double arithmetic = 0.01;
constexpr double all_reduce = 0.1;
}  // namespace latencies

}  // namespace polyc
