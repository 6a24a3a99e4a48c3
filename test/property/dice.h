#pragma once

#include <initializer_list>
#include <vector>

#include "checking/random_data.h"

namespace polyc::property {

/// Choices that follow from a seed. C++ leaves the order of a call's arguments open, so a seed means the same with
/// every compiler only if no call rolls twice in its arguments.
class Dice {
  public:
    Dice(std::uint64_t seed, std::string_view purpose) : random_(seed, purpose) {}

    /// Both ends included.
    int between(int lowest, int highest) { return static_cast<int>(random_.integer(lowest, highest)); }
    bool percent(int chance) { return between(0, 99) < chance; }
    std::size_t below(std::size_t count) { return random_.bits() % count; }

    template <class Item>
    Item one_of(std::initializer_list<Item> items) {
        return items.begin()[below(items.size())];
    }

    template <class Item>
    Item one_of(const std::vector<Item>& items) {
        return items[below(items.size())];
    }

    template <class Item>
    std::vector<Item> shuffled(std::vector<Item> items) {
        for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
        return items;
    }

  private:
    cli::Random random_;
};

}  // namespace polyc::property
