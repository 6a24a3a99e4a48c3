#include "checking/random_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/scalar_types.h"

namespace polyc::cli {
namespace {

void fill_with_permutation(HostArray& array, Random& random) {
    for (std::size_t i = 0; i < array.size(); ++i) {
        const std::size_t other = random.bits() % (i + 1);
        array.set_integer(i, static_cast<std::int64_t>(array.number(other)));
        array.set_integer(other, static_cast<std::int64_t>(i));
    }
}

}  // namespace

Random::Random(std::uint64_t seed, std::string_view name) : state_(seed) {
    for (const char byte : name) state_ = bits() ^ static_cast<unsigned char>(byte);
}

std::uint64_t Random::bits() {
    state_ += 0x9e3779b97f4a7c15U;
    std::uint64_t mixed = state_;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
}

std::int64_t Random::integer(std::int64_t lowest, std::int64_t highest) {
    return lowest + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(highest - lowest + 1));
}

double Random::real(double lowest, double highest) {
    // An explicit fma rounds the same way whether or not the compiler would have fused the two operations.
    return std::fma(static_cast<double>(bits() >> 11U) * 0x1p-53, highest - lowest, lowest);
}

void fill_randomly(HostArray& array, Random random, const ValueRange& range) {
    const Type type = array.type();
    if (is_inexact(type)) {
        for (std::size_t i = 0; i < array.size(); ++i)
            for (std::size_t part = 0; part < array.parts(); ++part)
                array.set_float(i, random.real(range.lowest_float, range.highest_float), part);
        return;
    }
    if (range.has_distinct_integers && type != Type::Bool) return fill_with_permutation(array, random);
    std::int64_t lowest = 0;
    std::int64_t highest = 1;
    if (type != Type::Bool) {
        lowest = std::max(range.lowest_integer, lowest_integer(type));
        highest = type == Type::U64 ? range.highest_integer : std::min(range.highest_integer, highest_integer(type));
    }
    for (std::size_t i = 0; i < array.size(); ++i) array.set_integer(i, random.integer(lowest, highest));
}

void fill_periodically(HostArray& array, Random random) {
    constexpr std::size_t period = 1'048'573;
    if (array.size() <= period) return fill_randomly(array, random);
    HostArray pattern("", array.type(), {period});
    fill_randomly(pattern, random);
    for (auto rest = array.bytes(); !rest.empty();) {
        const std::size_t length = std::min(rest.size(), pattern.bytes().size());
        std::memcpy(rest.data(), pattern.bytes().data(), length);
        rest = rest.subspan(length);
    }
}

}  // namespace polyc::cli
