#include "codegen/cuda/pipelines/tensor_maps.h"

#include <numeric>

#include "codegen/lowering/instructions.h"
#include "ir/affine_conversion.h"

namespace polyc::codegen {

using ir::Expr;

namespace {

constexpr std::int64_t box_alignment = 16;
constexpr std::size_t most_box_axes = 5;

std::vector<Expr> strides_of(const ir::Variable& array) {
    std::vector<Expr> strides;
    for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
        std::vector<Expr> step(array.shape.size(), ir::integer(0));
        step[axis] = ir::integer(1);
        strides.push_back(simplify(array.offset(step)));
    }
    return strides;
}

/// The largest power of two up to `most` that divides an index.
std::int64_t divisor_of(const Expr& index, std::int64_t most, const Scope& scope) {
    if (index->op == ir::Op::Multiply)
        return std::min(most, divisor_of(index->args[0], most, scope) * divisor_of(index->args[1], most, scope));
    const std::int64_t plain = known_divisor(index, most, scope.state().kernel.parameter_divisors(most));
    for (std::int64_t divisor = most; divisor > plain; divisor /= 2) {
        const auto divides =
            to_set(make(ir::Op::Equal, {make(ir::Op::Modulo, {index, ir::integer(divisor)}), ir::integer(0)}));
        if (divides && scope.is_certain(*divides)) return divisor;
    }
    return plain;
}

}  // namespace

std::int64_t row_alignment(const ir::Variable& array, const Expr& index, const Scope& scope) {
    const FunctionState& state = scope.state();
    const auto size = static_cast<std::int64_t>(size_of(*array.type));
    std::vector<Expr> steps = array.argument().strides.empty() ? strides_of(array) : array.argument().strides;
    if (!is_integer(steps.back(), 1)) return size;
    steps.back() = simplify(index, scope.ranges());
    const auto& misaligned = state.program.specialization.misaligned;
    std::int64_t bytes = misaligned.contains(array.name) ? misaligned.at(array.name) : box_alignment;
    for (const auto& step : steps) bytes = std::gcd(bytes, size * divisor_of(step, box_alignment / size, scope));
    return bytes;
}

bool can_copy_boxes(const ir::Variable& array, const std::vector<Expr>& corner, const Scope& scope) {
    const Specialization& specialization = scope.state().program.specialization;
    // A corner has 32 bits on each axis. A row must end with a whole 16 bytes, or a store runs on past its end.
    return specialization.target.has(Feature::BoxCopy) && specialization.iname_type == Type::I32 &&
           size_of(*array.type) <= 8 && array.shape.size() <= most_box_axes && array.argument().batch_lengths.empty() &&
           row_alignment(array, corner.back(), scope) == box_alignment &&
           row_alignment(array, array.shape.back(), scope) == box_alignment;
}

Expr add_tensor_map(const ir::Variable& array, std::vector<std::int64_t> box, bool is_swizzled, FunctionState& state) {
    const std::string name = state.new_name(array.name + "_map");
    state.function.tensor_maps.push_back(
        {name, array.name, array.shape, strides_of(array), std::move(box), is_swizzled});
    return local_cell(name, *array.type);
}

Expr box_corner(std::vector<Expr> corner, const Scope& scope) {
    std::reverse(corner.begin(), corner.end());
    for (auto& index : corner) index = simplify(index, scope.ranges());
    return make(ir::Op::List, std::move(corner));
}

}  // namespace polyc::codegen
