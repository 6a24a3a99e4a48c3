#pragma once

#include <array>
#include <span>
#include <vector>

namespace polyc::driver {

/// A list whose first few items need no allocation.
template <class Item, std::size_t few = 64>
class ShortList {
  public:
    explicit ShortList(std::size_t size) : size_(size) {
        if (size > few_.size()) many_.resize(size);
    }
    std::span<Item> items() { return {many_.empty() ? few_.data() : many_.data(), size_}; }

  private:
    std::size_t size_;
    std::array<Item, few> few_;
    std::vector<Item> many_;
};

}  // namespace polyc::driver
