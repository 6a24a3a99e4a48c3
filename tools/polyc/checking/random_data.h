#pragma once

#include <cstdint>
#include <string_view>

#include "files/host_array.h"

namespace polyc::cli {

/// SplitMix64. Unlike the distributions of <random>, it gives the same numbers with every compiler.
class Random {
  public:
    /// Each name has its own sequence, so that an array's data does not depend on which other arrays there are.
    Random(std::uint64_t seed, std::string_view name);

    std::uint64_t bits();
    /// Both ends included.
    std::int64_t integer(std::int64_t lowest, std::int64_t highest);
    double real(double lowest, double highest);

  private:
    std::uint64_t state_;
};

struct ValueRange {
    /// Integers are further limited by their type.
    std::int64_t lowest_integer = -255;
    std::int64_t highest_integer = 255;
    /// Floats lean to one side of zero. Otherwise long sums cancel, and leave mostly their rounding errors.
    double lowest_float = -1;
    double highest_float = 2;
    /// If so, the integers of an array are instead 0, 1, 2... in a random order.
    bool has_distinct_integers = false;
};

void fill_randomly(HostArray& array, Random random, const ValueRange& range = {});
/// Much quicker for a large array: its values repeat after about a million, a prime number of them.
void fill_periodically(HostArray& array, Random random);

}  // namespace polyc::cli
