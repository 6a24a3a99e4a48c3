#pragma once

// The arithmetic and the layouts of tensor cores. Whatever its type, a factor has 32 bytes of terms in each row.

#include <cstdint>
#include <vector>

#include "runtime/emu/async/abi.h"
#include "runtime/emu/memory.h"

namespace polyc::runtime::emu {

inline constexpr unsigned rows_per_warp = 16;

/// The values of a factor. The columns of a right factor count as its rows.
class FactorValues {
  public:
    FactorValues(FactorType type, unsigned rows);

    /// Takes a lane's words of the rows from `first_row` on: four words for 16 rows, or two for 8.
    void take_words(unsigned first_row, unsigned lane, const unsigned* words, unsigned count);
    /// Takes it all from shared memory, with an access for each chunk.
    void take_shared(AddressSpace& memory, const Timeline& timeline, const FactorShare& share);

    /// With the columns running fastest. Products of 8-bit integers are exact.
    std::vector<float> times(const FactorValues& right) const;

  private:
    /// Consecutive cells go to places that are `step` apart.
    void decode(const void* cells, unsigned bytes, std::size_t place, std::size_t step);

    FactorType type_;
    unsigned cell_bytes_;
    unsigned rows_;
    std::vector<float> values_;  ///< With the rows running fastest.
};

/// Where a thread keeps its sum number `value`.
inline std::uint32_t* sum_at(const ProductShare& share, int value) {
    const int offset = value / 4 * share.group_step + value / 2 % 2 * share.row_step + value % 2 * share.column_step;
    return static_cast<std::uint32_t*>(share.sums) + offset;
}

/// Adds a thread's part of the product to its sums. `member` is its number among those that share the product.
void add_to_sums(const ProductShare& share, unsigned member, const std::vector<float>& product);

}  // namespace polyc::runtime::emu
