#include "explain/tracing/requests.h"

#include "support/integers.h"

namespace polyc::explanation {
namespace {

constexpr std::int64_t bank_bytes = 4;
constexpr std::int64_t banks = 32;

/// The pieces of `unit` bytes in which the active lanes from `first` up to `end` start.
std::vector<std::int64_t> distinct(const Request& request, std::int64_t unit, int first = 0, int end = warp_size) {
    std::vector<std::int64_t> pieces;
    pieces.reserve(warp_size);
    for (int lane = first; lane < end; ++lane)
        if (has_lane(request.active, lane)) pieces.push_back(floor_divide(request.addresses[lane], unit));
    if (!std::is_sorted(pieces.begin(), pieces.end())) std::sort(pieces.begin(), pieces.end());
    pieces.erase(std::unique(pieces.begin(), pieces.end()), pieces.end());
    return pieces;
}

/// Whether each lane has the address of its partner, whose number differs from its own in `bit`.
bool is_paired(const Request& request, int bit) {
    for (int lane = 0; lane < warp_size; ++lane)
        if (has_lane(request.active, lane) && has_lane(request.active, lane ^ bit) &&
            request.addresses[lane] != request.addresses[lane ^ bit])
            return false;
    return true;
}

/// A pass serves one word of each bank. Wide accesses go half or a quarter of a warp at a time, and only the lanes of
/// one such phase can conflict. Lanes that pair up halve the number of phases.
Cost shared_cost(const Request& request) {
    const std::int64_t unit = std::max(request.width, bank_bytes);
    const std::int64_t places = banks * bank_bytes / unit;
    auto lanes = static_cast<int>(places);
    if (lanes < warp_size && (is_paired(request, 1) || is_paired(request, 2))) lanes *= 2;
    Cost cost;
    for (int first = 0; first < warp_size; first += lanes) {
        std::array<std::int64_t, banks> users = {};
        std::int64_t passes = 0;
        for (const std::int64_t piece : distinct(request, unit, first, first + lanes))
            passes = std::max(passes, ++users[floor_modulo(piece, places)]);
        cost.actual += passes;
        cost.least += passes > 0 ? 1 : 0;
    }
    return cost;
}

}  // namespace

Cost cost_of(const Request& request) {
    if (request.level == Level::Shared) return shared_cost(request);
    const std::int64_t cells = std::ssize(distinct(request, request.width));
    if (request.level == Level::Constant) return {cells, 1};
    return {std::ssize(distinct(request, sector_bytes)), ceil_divide(cells * request.width, sector_bytes)};
}

}  // namespace polyc::explanation
