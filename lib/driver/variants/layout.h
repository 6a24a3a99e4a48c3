#pragma once

// Where a tensor's cells lie.

#include "ir/kernel.h"

namespace polyc::driver {

/// A tensor as a kernel sees it.
struct Layout {
    /// With the leading axes of the tensor merged, if the array has batch axes.
    std::vector<std::int64_t> shape;
    /// In cells. Empty if it is dense and in C order. Otherwise one for each axis, and one more for each of
    /// `batch_lengths`.
    std::vector<std::int64_t> strides;
    /// As in an ir::Variable. Leading axes that do have a common stride count as one.
    std::vector<std::int64_t> batch_lengths;
    /// The axes that were merged.
    std::vector<std::int64_t> batch_shape;
    /// The largest power of two, up to 16, that divides the address of its first cell.
    std::int64_t alignment = 16;
    /// Of a dense tensor that holds the array, but need not have its shape. `shape` is then set from the sizes.
    struct Buffer {
        std::vector<std::int64_t> shape;
        std::int64_t cells_used = 0;
    };
    std::optional<Buffer> buffer;
    bool is_absent = false;  ///< It may be left out, and has no cells.

    /// How many steps each of `strides` is good for.
    std::vector<std::int64_t> lengths() const;
    /// Of one axis of `shape`, in a tensor that is not dense. Leading axes with several have their greatest common
    /// divisor.
    std::int64_t stride(std::size_t axis) const;
    /// The offset of the cell at the lowest address, which a negative stride puts below 0.
    std::int64_t lowest_offset() const;
    /// How many cells there are from the lowest address to the highest, gaps included.
    std::int64_t span() const;
};

/// Refuses a wrong number of axes, strides that the array is not declared to take, and an output that overlaps itself.
Layout layout_of(const ir::Variable& array, const Tensor& tensor, bool is_written, bool is_optional);

/// Refuses a count that does not fit 63 bits.
std::int64_t cell_count(const std::vector<std::int64_t>& shape);

/// Gives an array a parameter for each stride that is not 1, and for each of its batch lengths.
void add_stride_parameters(ir::Kernel& kernel, const std::string& array, const Layout& layout);

}  // namespace polyc::driver
