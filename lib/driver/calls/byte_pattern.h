#pragma once

// Which bytes a tensor's cells take, and whether two tensors share one.

#include "driver/variants/layout.h"

namespace polyc::driver {

/// Offsets from the lowest address: all the sums of `bytes * k`, with `k` from 0 to `most`, over its strides.
class BytePattern {
  public:
    struct Stride {
        std::int64_t bytes;
        std::int64_t most;
    };
    enum class Sharing { No, Yes, Undecided };

    BytePattern() = default;
    /// Consecutive bytes.
    explicit BytePattern(std::int64_t bytes) : consecutive_(bytes) {}
    /// The layout has at least one cell.
    BytePattern(const Layout& layout, std::int64_t cell_bytes);

    bool has_gaps() const { return !strides_.empty(); }

    /// With another whose lowest address is `distance` past this one's. The answer is exact, and allocates nothing. The
    /// problem is hard in general, so the search gives up after some millions of tries.
    Sharing sharing(const BytePattern& other, std::int64_t distance) const;

    /// Copies these bytes, and leaves the gaps alone.
    void copy(const std::byte* from, std::byte* to) const { copy(from, to, strides_.size()); }

  private:
    void copy(const std::byte* from, std::byte* to, std::size_t strides) const;

    std::int64_t consecutive_ = 1;
    std::vector<Stride> strides_;  ///< Of the runs of consecutive bytes, from the shortest up.
};

}  // namespace polyc::driver
