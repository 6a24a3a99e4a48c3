#include "target/cards.h"

#include <algorithm>

#include "support/diagnostics.h"
#include "support/integers.h"

namespace polyc {
namespace {

// Each quarter of a multiprocessor has its own registers, and gives them to a warp in granules.
constexpr std::int64_t quarters = 4;
constexpr std::int64_t registers_per_quarter = 16384;
constexpr std::int64_t register_granule = 256;

std::int64_t round_up(std::int64_t value, std::int64_t granule) {
    return ceil_divide(value, granule) * granule;
}

}  // namespace

const Card& find_card(std::string_view name) {
    for (const Card& card : cards)
        if (card.name == name) return card;
    Refusal({}, cat("there is no card '{}'", name))
        .help("the cards are: " + join(cards, ", ", [](const Card& card) { return std::string(card.name); }))
        .raise();
}

const Card& card_like(const Target& target) {
    return *std::ranges::min_element(
        cards, {}, [&](const Card& card) { return std::abs(card.target().number() - target.number()); });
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

}  // namespace polyc
