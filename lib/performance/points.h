#pragma once

// Counts the integer points of a set without visiting them all.

#include "domain/set.h"

namespace polyc::performance {

struct Count {
    double value = 0;  ///< A double, since the product of a few sizes can pass 64 bits.
    bool is_exact = true;

    Count& operator+=(const Count& other) {
        value += other.value;
        is_exact = is_exact && other.is_exact;
        return *this;
    }
};

/// How many values of `names` are in the set. Nothing if there is no end to them, or if it constrains other names.
/// Names that do not constrain each other are counted apart, and the last of a group by its bounds alone. Where that
/// leaves too many steps, it takes a sample of them.
std::optional<Count> count_points(const Set& set, const std::vector<std::string>& names);

}  // namespace polyc::performance
