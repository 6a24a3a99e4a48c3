#include "target/cost.h"

#include <algorithm>
#include <cmath>

namespace polyc {

double Estimate::microseconds() const {
    // Limits overlap, but not fully, so two that are close cost more than either.
    constexpr double sharpness = 2;
    double sum = 0;
    for (const double limit : {dispatch, memory, cache, issue, latency}) sum += std::pow(limit, sharpness);
    return launching + std::pow(sum, 1 / sharpness);
}

std::string_view Estimate::bound() const {
    const std::pair<double, std::string_view> limits[] = {{launching, "launches"}, {dispatch, "blocks"},
                                                          {memory, "memory"},      {cache, "cache"},
                                                          {issue, "issue"},        {latency, "latency"}};
    return std::ranges::max_element(limits)->second;
}

Estimate estimate(const Load& load, const Card& card) {
    constexpr double cache_bytes_per_cycle = 64;
    constexpr double microseconds_per_block = 0.6e-3;
    const double turns = std::ceil(load.blocks / static_cast<double>(card.multiprocessors));
    const auto resident = static_cast<double>(
        std::max<std::int64_t>(occupancy_of(card, load.threads, load.registers, load.shared_bytes).blocks, 1));
    // With few blocks on a multiprocessor, none works while another starts or ends.
    const double waves = turns > resident ? turns / resident * (1 + 1 / resident) : 1;
    return {.launching = load.count * latencies::launch,
            .dispatch = load.count * load.blocks * microseconds_per_block,
            .memory = load.count * load.memory_bytes / card.rates.copy * 1e6,
            .cache = load.count * turns * load.cache_bytes / cache_bytes_per_cycle / card.megahertz,
            .issue = load.count * turns * load.cycles / card.megahertz,
            .latency = load.count * waves * load.chain_microseconds};
}

}  // namespace polyc
