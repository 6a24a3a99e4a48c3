#include "codegen/loop_ir/loop_ir.h"

#include <numeric>

#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::codegen {

std::int64_t Storage::bytes() const {
    std::int64_t total = static_cast<std::int64_t>(size_of(type)) * std::max<std::int64_t>(lanes, 1);
    for (const std::int64_t extent : extents) total = checked_multiply(total, extent);
    return total;
}

std::int64_t ThreadGroup::lanes() const {
    return stride > 0 && warp_size % stride == 0 ? std::gcd(threads, warp_size / stride) : 1;
}

std::string axis_index(std::size_t axis) {
    return cat("#axis{}", axis);
}

std::array<std::int64_t, 3> DeviceFunction::block() const {
    return {launch.threads(0), launch.threads(1), launch.threads(2) + producers.layers};
}

std::int64_t DeviceFunction::block_size() const {
    const auto [x, y, z] = block();
    return x * y * z;
}

bool DeviceFunction::has_group_products() const {
    return any_of(matrix_shapes, [](const MatrixShape& shape) { return shape.is_for_group; });
}

std::int64_t DeviceFunction::shared_bytes() const {
    std::int64_t total = 0;
    for (const auto& storage : shared) total = checked_add(total, ceil_divide(storage.bytes(), 16) * 16);
    return total;
}

std::int64_t DeviceFunction::dynamic_shared_bytes(const Target& target) const {
    const bool is_aligned =
        !rings.empty() || any_of(shared, [](const Storage& storage) { return storage.alignment > 16; });
    return is_aligned || shared_bytes() > target.most_static_shared_bytes() ? shared_bytes() : 0;
}

std::vector<const ir::Variable*> Program::parameters() const {
    std::vector<const ir::Variable*> list;
    for (const auto& name : kernel.arguments)
        if (!kernel.variable(name).argument().fixed_value) list.push_back(&kernel.variable(name));
    for (const auto& [name, variable] : kernel.variables)
        if (variable.is_temporary() && variable.space == ir::AddressSpace::Global && written.contains(name))
            list.push_back(&variable);
    return list;
}

Type Program::passed_type(const ir::Variable& scalar) const {
    return scalar.argument().is_index && scalar.type == Type::I32 ? index_type() : known_type(scalar.type);
}

Block branch(const ir::Expr& condition, Block then, Block otherwise) {
    if (condition->op == ir::Op::Boolean) return condition->integer != 0 ? std::move(then) : std::move(otherwise);
    if (then.empty() && otherwise.empty()) return {};
    if (const If* inner = then.size() == 1 && otherwise.empty() ? std::get_if<If>(&then[0].action) : nullptr;
        inner != nullptr && inner->otherwise.empty())
        return {{If{ir::conjunction({condition, inner->condition}), inner->then}}};
    return {{If{condition, std::move(then), std::move(otherwise)}}};
}

}  // namespace polyc::codegen
