#include "driver/variants/layout.h"

#include <numeric>

#include "support/integers.h"
#include "support/scalar_types.h"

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

/// Gives a layout the first `count` axes of a tensor. Neighbours that one stride can step through become one axis.
void take_leading_axes(const Tensor& tensor, std::size_t count, Layout& layout) {
    std::vector<std::int64_t> lengths;
    for (std::size_t axis = 0; axis < count; ++axis) {
        const std::int64_t length = tensor.shape[axis];
        if (length == 1) continue;
        std::int64_t whole = 0;
        if (!lengths.empty() && !__builtin_mul_overflow(tensor.strides[axis], length, &whole) &&
            layout.strides.back() == whole) {
            lengths.back() *= length;
            layout.strides.back() = tensor.strides[axis];
        } else {
            lengths.push_back(length);
            layout.strides.push_back(tensor.strides[axis]);
        }
    }
    if (lengths.empty()) layout.strides.push_back(0);
    if (lengths.size() > 1) layout.batch_lengths.assign(lengths.begin() + 1, lengths.end());
}

/// True also of a few interleavings that do not overlap, which no slicing or transposing makes.
bool may_overlap_itself(const Layout& layout) {
    std::vector<std::pair<std::int64_t, std::int64_t>> axes;
    const std::vector<std::int64_t> lengths = layout.lengths();
    for (std::size_t axis = 0; axis < layout.strides.size(); ++axis)
        if (lengths[axis] > 1) axes.emplace_back(magnitude(layout.strides[axis]), lengths[axis]);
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
        .help(array.argument().is_strided ? "pass a contiguous copy"
                                          : "pass a contiguous copy, or declare the argument 'strided'")
        .raise();
}

bool is_buffer_for(const ir::Variable& array, const Tensor& tensor) {
    const ir::ArgumentFacts& facts = array.argument();
    const bool is_flat =
        tensor.shape.size() == 1 && !facts.has_batch_axes && (array.shape.size() > 1 || facts.has_declared_strides);
    return (is_flat || facts.is_in_buffer) && (cell_count(tensor.shape) == 0 || is_dense(tensor.shape, tensor.strides));
}

}  // namespace

std::vector<std::int64_t> Layout::lengths() const {
    if (batch_lengths.empty()) return shape;
    std::vector<std::int64_t> all = shape;
    all[0] /= cell_count(batch_lengths);
    all.insert(all.begin() + 1, batch_lengths.begin(), batch_lengths.end());
    return all;
}

std::int64_t Layout::stride(std::size_t axis) const {
    std::int64_t common = strides[axis + batch_lengths.size()];
    for (std::size_t outer = 0; axis == 0 && outer < batch_lengths.size(); ++outer)
        common = std::gcd(common, strides[outer]);
    return common;
}

std::int64_t Layout::lowest_offset() const {
    const std::vector<std::int64_t> steps = lengths();
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
        offset = checked_add(offset, checked_multiply(std::min<std::int64_t>(strides[axis], 0), steps[axis] - 1));
    return offset;
}

std::int64_t Layout::span() const {
    if (buffer) return buffer->cells_used;
    if (strides.empty()) return cell_count(shape);
    const std::vector<std::int64_t> steps = lengths();
    std::int64_t cells = 1;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
        cells = checked_add(cells, checked_multiply(magnitude(strides[axis]), steps[axis] - 1));
    return cells;
}

std::int64_t cell_count(const std::vector<std::int64_t>& shape) {
    if (contains(shape, 0)) return 0;
    std::int64_t cells = 1;
    for (const std::int64_t length : shape) cells = checked_multiply(cells, length);
    return cells;
}

Layout layout_of(const ir::Variable& array, const Tensor& tensor, bool is_written, bool is_optional) {
    if (any_of(tensor.shape, [](std::int64_t length) { return length < 0; }))
        refuse(array.where, cat("'{}' was given a negative length", array.name));
    if (!tensor.strides.empty() && tensor.strides.size() != tensor.shape.size())
        refuse_strides(array, tensor, "have one stride for each axis");
    constexpr std::int64_t widest = 16;
    const std::int64_t alignment = std::gcd(reinterpret_cast<std::intptr_t>(tensor.data) % widest, widest);
    const bool is_absent = is_optional && cell_count(tensor.shape) == 0;
    if (is_absent || is_buffer_for(array, tensor))
        return {.shape = std::vector<std::int64_t>(array.shape.size()),
                .alignment = alignment,
                .buffer = Layout::Buffer{tensor.shape},
                .is_absent = is_absent};
    const std::size_t own_axes = array.shape.size() - (array.argument().has_batch_axes ? 1 : 0);
    if (array.argument().has_batch_axes ? tensor.shape.size() < own_axes : tensor.shape.size() != own_axes)
        refuse(array.where, cat("'{}' has {}{} {}, but was given an array of shape [{}]", array.name,
                                array.argument().has_batch_axes ? "at least " : "", own_axes,
                                own_axes == 1 ? "axis" : "axes", join(tensor.shape)));

    const auto batch_axes = static_cast<std::ptrdiff_t>(tensor.shape.size() - own_axes);
    Layout layout{.shape = {tensor.shape.begin() + batch_axes, tensor.shape.end()},
                  .batch_shape = {tensor.shape.begin(), tensor.shape.begin() + batch_axes},
                  .alignment = alignment};
    if (array.argument().has_batch_axes) layout.shape.insert(layout.shape.begin(), cell_count(layout.batch_shape));
    if (cell_count(tensor.shape) == 0 || is_dense(tensor.shape, tensor.strides)) return layout;

    if (!array.argument().is_strided && !array.argument().has_declared_strides)
        refuse_strides(array, tensor, "be dense and in C order");
    if (array.argument().has_batch_axes) take_leading_axes(tensor, batch_axes, layout);
    layout.strides.insert(layout.strides.end(), tensor.strides.begin() + batch_axes, tensor.strides.end());
    const std::vector<std::int64_t> lengths = layout.lengths();
    for (std::size_t axis = 0; axis < lengths.size(); ++axis)
        if (lengths[axis] == 1) layout.strides[axis] = axis + 1 == lengths.size() ? 1 : 0;
    checked_multiply(layout.span(), widest_cell_bytes());
    if (is_written && may_overlap_itself(layout))
        refuse_strides(array, tensor, "not overlap itself, since the kernel writes it");
    return layout;
}

void add_stride_parameters(ir::Kernel& kernel, const std::string& array, const Layout& layout) {
    ir::Variable& variable = kernel.variables.at(array);
    const auto add_parameter = [&](std::string_view kind, std::size_t axis) {
        const std::string name = kernel.fresh_name(cat("{}_{}_{}", array, kind, axis));
        kernel.variables[name] = {
            .name = name, .where = variable.where, .payload = ir::ArgumentFacts{.is_index = true}};
        kernel.arguments.push_back(name);
        return ir::variable(name);
    };
    for (const std::int64_t stride : layout.strides)
        variable.edit_argument().strides.push_back(
            stride == 1 ? ir::integer(1) : add_parameter("stride", variable.argument().strides.size()));
    for (std::size_t axis = 1; axis <= layout.batch_lengths.size(); ++axis) {
        const std::string name =
            variable.edit_argument().batch_lengths.emplace_back(add_parameter("length", axis))->name;
        // This lets a division by it be the processor's own.
        kernel.add_assumption({at_most(Affine::number(1), Affine::name(name))}, cat("{} >= 1", name), {},
                              ir::Assumption::Origin::Variant);
    }
}

}  // namespace polyc::driver
