#include "explain/cards.h"

#include "support/integers.h"

namespace polyc::explanation {
namespace {

// Each quarter of a multiprocessor has its own registers, and gives them to a warp in granules.
constexpr std::int64_t quarters = 4;
constexpr std::int64_t registers_per_quarter = 16384;
constexpr std::int64_t register_granule = 256;

performance::Roofline nominal(double bytes, double f32, double f64) {
    return {bytes, bytes, bytes, f32, f64};
}

std::int64_t round_up(std::int64_t value, std::int64_t granule) {
    return ceil_divide(value, granule) * granule;
}

}  // namespace

const Card& find_card(const std::string& name) {
    // The H200's rates are those of `measure_roofline`.
    static const std::vector<Card> cards = {
        {"h200", "sm_90", 132, 64, 32, 228 << 10, 1024, 128, {4.16e12, 4.59e12, 4.66e12, 64.9e12, 33.3e12}},
        {"h100", "sm_90", 132, 64, 32, 228 << 10, 1024, 128, nominal(3.35e12, 67e12, 34e12)},
        {"a100", "sm_80", 108, 64, 32, 164 << 10, 1024, 128, nominal(2.04e12, 19.5e12, 9.7e12)},
        {"rtx4090", "sm_89", 128, 48, 24, 100 << 10, 1024, 128, nominal(1.01e12, 82.6e12, 1.29e12)},
        {"t4", "sm_75", 40, 32, 16, 64 << 10, 0, 256, nominal(0.32e12, 8.1e12, 0.25e12)}};
    for (const Card& card : cards)
        if (card.name == name) return card;
    Refusal({}, cat("there is no card '{}'", name))
        .help("the cards are: " + join(cards, ", ", [](const Card& card) { return card.name; }))
        .raise();
}

Occupancy occupancy_of(const Card& card, std::int64_t threads, std::int64_t registers, std::int64_t shared_bytes) {
    const std::int64_t warps = ceil_divide(threads, warp_size);
    Occupancy occupancy{.blocks = card.warps / warps, .limit = "warps"};
    const auto limit_to = [&](std::int64_t blocks, const char* limit) {
        if (blocks < occupancy.blocks) occupancy = {.blocks = blocks, .limit = limit};
    };
    limit_to(card.blocks, "blocks");
    if (registers > 0)
        limit_to(registers_per_quarter / round_up(registers * warp_size, register_granule) * quarters / warps,
                 "registers");
    if (shared_bytes > 0)
        limit_to(card.shared_bytes / round_up(shared_bytes + card.reserved_shared_bytes, card.shared_granule),
                 "shared memory");
    occupancy.share = static_cast<double>(occupancy.blocks * warps) / static_cast<double>(card.warps);
    return occupancy;
}

}  // namespace polyc::explanation
