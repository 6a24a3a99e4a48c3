#include "schedule/layouts.h"

#include <numeric>

#include "ir/index_math.h"
#include "support/scalar_types.h"

namespace polyc::schedule {
namespace {

/// Makes the axes, outermost first, span a multiple of `cells`.
void pad(std::vector<StorageAxis>& axes, std::int64_t cells, std::size_t access_count) {
    const auto is_plain = [](const StorageAxis& axis) {
        return axis.extent->op == Op::Integer && all_of(axis.indices, ir::is_index);
    };
    if (cells == 1 || any_of(axes, [](const StorageAxis& axis) { return !axis.extent; })) return;
    if (axes.size() != 1 && all_of(axes, is_plain)) {
        StorageAxis flat{std::vector(access_count, ir::integer(0)), ir::integer(1)};
        for (const auto& axis : axes) {
            for (std::size_t i = 0; i < access_count; ++i)
                flat.indices[i] = simplify(flat.indices[i] * axis.extent + axis.indices[i]);
            flat.extent = flat.extent * axis.extent;
        }
        axes = {flat};
    }
    const Expr step = ir::integer(cells);
    axes[0].extent = simplify(make(Op::FloorDivide, {axes[0].extent + ir::integer(cells - 1), step}) * step);
}

}  // namespace

std::vector<StorageAxis> arranged(const ir::Variable& variable, const std::vector<std::vector<StorageAxis>>& parts,
                                  std::size_t access_count) {
    std::vector<ir::Variable::Axis> wishes = variable.axes;
    wishes.resize(parts.size());
    // Innermost first. Axes that have no level were added later, and go outside.
    std::vector<std::size_t> order(parts.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return wishes[a].level && (!wishes[b].level || wishes[a].level < wishes[b].level);
    });
    const auto cell_bytes = static_cast<std::int64_t>(size_of(known_type(variable.type)));
    std::vector<StorageAxis> axes;
    for (const std::size_t axis : order) {
        const std::int64_t bytes = wishes[axis].align_bytes;
        if (!parts[axis].empty()) pad(axes, bytes / std::gcd(bytes, cell_bytes), access_count);
        axes.insert(axes.begin(), parts[axis].begin(), parts[axis].end());
    }
    return axes;
}

void share_storage(Plan& plan) {
    ir::Kernel& kernel = plan.kernel;
    // Only those of one type, address space and role can be one variable.
    std::map<std::tuple<std::string, std::optional<Type>, ir::AddressSpace, ir::Variable::Role>,
             std::vector<ir::Variable>>
        groups;
    for (const auto& [name, variable] : kernel.variables)
        if (!variable.temporary().storage.empty() && plan.accesses.contains(name))
            groups[{variable.temporary().storage, variable.type, variable.space, variable.role}].push_back(variable);
    for (const auto& group : groups) {
        const std::vector<ir::Variable>& members = group.second;
        if (members.size() == 1) continue;
        ir::Variable shared = members[0];
        shared.name = kernel.fresh_name(shared.temporary().storage);
        shared.shape = {ir::integer(1)};
        std::size_t& written_rank = plan.written_ranks[shared.name] = plan.written_ranks.at(members[0].name);
        std::map<std::string, std::int64_t> numbers;
        for (const auto& member : members) {
            Expr cells = ir::integer(1);
            for (const auto& extent : member.shape)
                cells = cells * simplify(make(Op::Maximum, {extent, ir::integer(0)}));
            shared.shape[0] = simplify(make(Op::Maximum, {shared.shape[0], cells}));
            written_rank = std::min(written_rank, plan.written_ranks.at(member.name));
            shared.edit_temporary().copy_axes = std::max(shared.temporary().copy_axes, member.temporary().copy_axes);
            numbers.emplace(member.name, std::ssize(numbers));
        }
        const auto moved = [&](const Expr& node) {
            if (node->op != Op::Element || !numbers.contains(node->name)) return node;
            std::vector<Expr> version = {ir::integer(numbers.at(node->name))};
            append(version, node->version);
            return with_version(
                with_origin(ir::element(shared.name, {kernel.variable(node->name).offset(node->args)}, node->where),
                            node->origin),
                std::move(version));
        };
        for (auto& instruction : kernel.instructions) instruction.rewrite_nodes(moved);
        plan.carried.insert(shared.name);
        kernel.variables[shared.name] = shared;
    }
}

}  // namespace polyc::schedule
