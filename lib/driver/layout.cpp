#include "driver/layout.h"

#include <numeric>

#include "support/integers.h"

namespace polyc::driver {
namespace {

std::int64_t magnitude(std::int64_t value) {
    return value < 0 ? checked_subtract(0, value) : value;
}

/// The stride of an axis of length 1 means nothing, and frameworks report anything for it.
bool is_dense(const std::vector<std::int64_t>& shape, const std::vector<std::int64_t>& strides) {
    std::int64_t stride = 1;
    for (std::size_t axis = strides.size(); axis-- > 0; stride *= shape[axis])
        if (shape[axis] != 1 && strides[axis] != stride) return false;
    return true;
}

/// The stride of the first `count` axes as one, if they have one.
std::optional<std::int64_t> merged_stride(const Tensor& tensor, std::size_t count) {
    std::optional<std::int64_t> stride;
    std::int64_t inner_cells = 1;
    for (std::size_t axis = count; axis-- > 0; inner_cells *= tensor.shape[axis]) {
        if (tensor.shape[axis] == 1) continue;
        if (stride && tensor.strides[axis] != checked_multiply(*stride, inner_cells)) return std::nullopt;
        stride = stride.value_or(tensor.strides[axis]);
    }
    return stride.value_or(0);
}

/// True also of a few interleavings that do not overlap, which no slicing or transposing makes.
bool may_overlap_itself(const Layout& layout) {
    std::vector<std::pair<std::int64_t, std::int64_t>> axes;
    for (std::size_t axis = 0; axis < layout.strides.size(); ++axis)
        if (layout.shape[axis] > 1) axes.emplace_back(magnitude(layout.strides[axis]), layout.shape[axis]);
    std::sort(axes.begin(), axes.end());
    std::int64_t covered = 1;
    for (const auto& [stride, length] : axes) {
        if (stride < covered) return true;
        covered = checked_add(covered, checked_multiply(stride, length - 1));
    }
    return false;
}

[[noreturn]] void refuse_strides(const ir::Variable& array, const Tensor& tensor, std::string_view demand) {
    Refusal refusal(array.where, cat("'{}' must {}, but has the shape [{}] and the strides [{}]", array.name, demand,
                                     join(tensor.shape), join(tensor.strides)));
    refusal
        .help(array.is_strided ? "pass a contiguous copy" : "pass a contiguous copy, or declare the argument 'strided'")
        .raise();
}

}  // namespace

std::int64_t Layout::lowest_offset() const {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
        offset = checked_add(offset, checked_multiply(std::min<std::int64_t>(strides[axis], 0), shape[axis] - 1));
    return offset;
}

std::int64_t Layout::span() const {
    if (strides.empty()) return cell_count(shape);
    std::int64_t cells = 1;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
        cells = checked_add(cells, checked_multiply(magnitude(strides[axis]), shape[axis] - 1));
    return cells;
}

std::int64_t cell_count(const std::vector<std::int64_t>& shape) {
    if (contains(shape, 0)) return 0;
    std::int64_t cells = 1;
    for (const std::int64_t length : shape) cells = checked_multiply(cells, length);
    return cells;
}

Layout layout_of(const ir::Variable& array, const Tensor& tensor, bool is_written) {
    const std::size_t own_axes = array.shape.size() - (array.has_batch_axes ? 1 : 0);
    if (array.has_batch_axes ? tensor.shape.size() < own_axes : tensor.shape.size() != own_axes)
        refuse(array.where, cat("'{}' has {}{} {}, but was given an array of shape [{}]", array.name,
                                array.has_batch_axes ? "at least " : "", own_axes, own_axes == 1 ? "axis" : "axes",
                                join(tensor.shape)));
    if (any_of(tensor.shape, [](std::int64_t length) { return length < 0; }))
        refuse(array.where, cat("'{}' was given a negative length", array.name));
    if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
        refuse_strides(array, tensor, "have one stride for each axis");

    const auto batch_axes = static_cast<std::ptrdiff_t>(tensor.shape.size() - own_axes);
    Layout layout{.shape = {tensor.shape.begin() + batch_axes, tensor.shape.end()},
                  .batch_shape = {tensor.shape.begin(), tensor.shape.begin() + batch_axes}};
    layout.alignment = std::gcd(reinterpret_cast<std::intptr_t>(tensor.data) % layout.alignment, layout.alignment);
    if (array.has_batch_axes) layout.shape.insert(layout.shape.begin(), cell_count(layout.batch_shape));
    if (cell_count(tensor.shape) == 0 || is_dense(tensor.shape, tensor.strides)) return layout;

    if (!array.is_strided) refuse_strides(array, tensor, "be dense and in C order");
    layout.strides.assign(tensor.strides.begin() + batch_axes, tensor.strides.end());
    if (array.has_batch_axes) {
        const auto stride = merged_stride(tensor, batch_axes);
        if (!stride) refuse_strides(array, tensor, "have leading axes that one stride can step through");
        layout.strides.insert(layout.strides.begin(), *stride);
    }
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
        if (layout.shape[axis] == 1) layout.strides[axis] = axis + 1 == layout.shape.size() ? 1 : 0;
    checked_multiply(layout.span(), 8);
    if (is_written && may_overlap_itself(layout))
        refuse_strides(array, tensor, "not overlap itself, since the kernel writes it");
    return layout;
}

void add_stride_parameters(ir::Kernel& kernel, const std::string& array, const Layout& layout) {
    ir::Variable& variable = kernel.variables.at(array);
    for (const std::int64_t stride : layout.strides) {
        const std::string name = kernel.fresh_name(cat("{}_stride_{}", array, variable.strides.size()));
        variable.strides.push_back(stride == 1 ? ir::integer(1) : ir::variable(name));
        if (stride == 1) continue;
        kernel.variables[name] = {.name = name, .is_index = true, .where = variable.where};
        kernel.arguments.push_back(name);
    }
}

}  // namespace polyc::driver
