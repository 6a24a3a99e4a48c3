#include "driver/calls/byte_pattern.h"

#include <cstring>
#include <numeric>

#include "driver/calls/short_list.h"

namespace polyc::driver {
namespace {

using ByteStride = BytePattern::Stride;
using Sharing = BytePattern::Sharing;

/// Sorts the strides, and folds each into a shorter one whose multiples it only continues. The sums stay the same.
std::span<ByteStride> fold_strides(std::span<ByteStride> strides) {
    std::sort(strides.begin(), strides.end(), [](ByteStride a, ByteStride b) { return a.bytes < b.bytes; });
    std::size_t kept = 0;
    for (const ByteStride stride : strides) {
        const auto shorter = strides.first(kept);
        const auto continued = std::find_if(shorter.begin(), shorter.end(), [&](ByteStride other) {
            return stride.bytes % other.bytes == 0 && stride.bytes / other.bytes <= other.most + 1;
        });
        if (continued == shorter.end()) {
            strides[kept++] = stride;
        } else {
            continued->most += stride.bytes / continued->bytes * stride.most;
        }
    }
    return strides.first(kept);
}

std::int64_t largest_sum(std::span<const ByteStride> strides) {
    std::int64_t sum = 0;
    for (const ByteStride stride : strides) sum += stride.bytes * stride.most;
    return sum;
}

/// The longer strides add up to multiples of their common divisor, so the shorter ones must reach the remainder.
bool remainders_fit(std::span<const ByteStride> strides, std::int64_t total) {
    std::int64_t divisor = 0;
    std::int64_t reach = largest_sum(strides);
    for (auto stride = strides.rbegin(); stride != strides.rend(); ++stride) {
        divisor = std::gcd(divisor, stride->bytes);
        reach -= stride->bytes * stride->most;
        if (total % divisor > reach) return false;
    }
    return true;
}

/// Whether `total`, which is within their largest sum, is one of the sums. It tries the multiples of the longest
/// stride.
Sharing search_sum(std::span<const ByteStride> strides, std::int64_t total, std::int64_t& tries_left) {
    if (strides.empty()) return Sharing::Yes;
    if (--tries_left < 0) return Sharing::Undecided;
    if (!remainders_fit(strides, total)) return Sharing::No;
    const ByteStride longest = strides.back();
    const auto rest = strides.first(strides.size() - 1);
    const std::int64_t reach = largest_sum(rest);
    for (std::int64_t k = std::min(longest.most, total / longest.bytes); k >= 0 && total - k * longest.bytes <= reach;
         --k)
        if (const Sharing found = search_sum(rest, total - k * longest.bytes, tries_left); found != Sharing::No)
            return found;
    return Sharing::No;
}

}  // namespace

BytePattern::BytePattern(const Layout& layout, std::int64_t cell_bytes) : BytePattern(layout.span() * cell_bytes) {
    if (layout.strides.empty()) return;
    std::vector<Stride> all = {{1, cell_bytes - 1}};
    const std::vector<std::int64_t> lengths = layout.lengths();
    for (std::size_t axis = 0; axis < lengths.size(); ++axis)
        if (lengths[axis] > 1 && layout.strides[axis] != 0)
            all.push_back({std::abs(layout.strides[axis]) * cell_bytes, lengths[axis] - 1});
    const auto folded = fold_strides(all);
    consecutive_ = folded[0].most + 1;
    strides_.assign(folded.begin() + 1, folded.end());
}

Sharing BytePattern::sharing(const BytePattern& other, std::int64_t distance) const {
    // No memory is that large, and the sums below could overflow.
    constexpr std::int64_t most_bytes = std::int64_t{1} << 61;
    const std::int64_t own_last = consecutive_ - 1 + largest_sum(strides_);
    const std::int64_t other_last = other.consecutive_ - 1 + largest_sum(other.strides_);
    if (distance > own_last || distance < -other_last) return Sharing::No;
    if (std::max(own_last, other_last) > most_bytes) return Sharing::Undecided;

    // A pattern is its own mirror image. So they meet if a byte of this one, counted up from its first, and a byte of
    // the other, counted down from its last, add up to the distance between those ends.
    ShortList<Stride> list(strides_.size() + other.strides_.size() + 1);
    const auto both = list.items();
    both[0] = {1, consecutive_ + other.consecutive_ - 2};
    std::copy(other.strides_.begin(), other.strides_.end(),
              std::copy(strides_.begin(), strides_.end(), both.begin() + 1));
    std::int64_t tries_left = 1 << 22;
    return search_sum(fold_strides(both), distance + other_last, tries_left);
}

void BytePattern::copy(const std::byte* from, std::byte* to, std::size_t strides) const {
    if (strides == 0) {
        std::memcpy(to, from, static_cast<std::size_t>(consecutive_));
        return;
    }
    const Stride outer = strides_[strides - 1];
    for (std::int64_t k = 0; k <= outer.most; ++k) copy(from + k * outer.bytes, to + k * outer.bytes, strides - 1);
}

}  // namespace polyc::driver
