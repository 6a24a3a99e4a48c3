// The cost model's view of a traced launch.

#include <cmath>

#include "explain/explanation.h"
#include "support/scalar_types.h"

namespace polyc::explanation {

Estimate estimate_launch(const LaunchReport& launch, const performance::Work& work, const Card& card) {
    constexpr double instructions_of_statement = 3;
    constexpr double schedulers = 4;
    constexpr double sectors_of_line = 4;
    constexpr double loads_under_way = 4;
    const Trace& trace = launch.trace;
    if (trace.blocks == 0) return {};

    // All of these are sums over its launches.
    std::map<std::string, double> moved;
    double accessing = 0;
    double loads = 0;
    for (const auto& access : launch.accesses) {
        const bool is_global = access.level == Level::Global;
        accessing += is_global ? std::max(access.requests, access.cost / sectors_of_line) : access.cost;
        if (is_global) moved[access.array()] += access.cost * sector_bytes;
        if (is_global && access.kind == AccessKind::Load) loads += access.requests;
    }
    for (const auto* boxes : {&trace.box_loads, &trace.box_stores})
        for (const auto& [array, bytes] : *boxes) moved[array] += bytes;
    double multiplying = 0;
    for (const auto& [type, count] : trace.tensor_operations) {
        const double rate = size_of(type) == 1   ? card.rates.product_of_8_bits
                            : size_of(type) == 2 ? card.rates.product_of_16_bits
                                                 : 2 * card.rates.f64;
        multiplying += count / rate * 1e6 * card.megahertz * static_cast<double>(card.multiprocessors);
    }

    Load load{.blocks = trace.blocks / trace.launches,
              .threads = launch.threads(),
              .registers = launch.resources.value_or(runtime::Resources()).registers,
              .shared_bytes = launch.shared_bytes,
              .count = trace.launches};
    for (const auto& entry : moved) {
        const auto footprint = std::ranges::find(work.footprints, entry.first, &performance::Footprint::array);
        const double most = footprint == work.footprints.end()
                                ? entry.second
                                : footprint->bytes_read.value + footprint->bytes_written.value;
        load.memory_bytes += std::min(entry.second / trace.launches, most);
        load.cache_bytes += std::min(entry.second / trace.blocks, most);
    }
    const bool stays_in_cache =
        trace.launches > 1 && work.bytes_read().value + work.bytes_written().value < card.cache_bytes;
    if (stays_in_cache) load.memory_bytes = 0;
    const double issuing = trace.lanes / warp_size * instructions_of_statement / schedulers;
    load.cycles = std::max({issuing, accessing, multiplying}) / trace.blocks;
    const double warps = trace.blocks * std::ceil(static_cast<double>(launch.threads()) / warp_size);
    load.chain_microseconds =
        std::ceil(loads / warps / loads_under_way) * (stays_in_cache ? latencies::cache : latencies::memory);
    return estimate(load, card);
}

}  // namespace polyc::explanation
