#include "codegen/lowering/workspace.h"

#include "codegen/lowering/instructions.h"

namespace polyc::codegen {

std::string claim_workspace(FunctionState& state, const std::string& purpose, Type type, const Expr& cells,
                            bool is_zeroed) {
    auto& arrays = state.function.workspace;
    const auto known = std::ranges::find(arrays, purpose, &WorkspaceArray::purpose);
    if (known != arrays.end()) return known->name;
    return arrays.emplace_back(WorkspaceArray{state.new_name(purpose), purpose, type, cells, is_zeroed}).name;
}

void start_blocks_in_order(FunctionState& state, std::size_t axis) {
    BlocksInOrder& order = state.function.blocks_in_order;
    add_once(order.axes, axis);
    if (state.program.specialization.target.is_cpu() || !order.counter.empty()) return;
    order.counter = claim_workspace(state, "blocks_started", Type::U64, ir::integer(1), true);
    order.place = state.new_name("place_in_grid");
    state.function.shared.push_back({order.place, Type::U32, {3}});
}

std::optional<DeviceFunction> declare_workspace(const DeviceFunction& function, Program& program) {
    const Expr threads = ir::integer(256);
    const Expr index = threads * ir::variable(axis_index(0)) + ir::variable(axis_index(schedule::first_thread_axis));
    DeviceFunction clearing{.launch = {.host_inames = function.launch.host_inames}};
    Expr longest;
    for (const WorkspaceArray& array : function.workspace) {
        program.kernel.variables[array.name] = {.name = array.name,
                                                .role = ir::Variable::Role::Derived,
                                                .is_array = true,
                                                .type = array.type,
                                                .shape = {array.cells},
                                                .space = ir::AddressSpace::Global,
                                                .where = program.kernel.where};
        program.written.insert(array.name);
        program.exchanged.insert(array.name);
        if (!array.is_zeroed) continue;
        longest = longest ? make(Op::Maximum, {longest, array.cells}) : array.cells;
        const Expr zero = identity(ir::Reduction::Sum, 0, array.type);
        // A negative count would be a large one beside CUDA's unsigned indices.
        append(clearing.body, branch(make(Op::Less, {index, make(Op::Maximum, {array.cells, ir::integer(0)})}),
                                     {{Assign{local_cell(array.name, array.type, {index}), zero}}}));
    }
    if (!longest) return std::nullopt;
    clearing.launch.extents.fill(ir::integer(1));
    clearing.launch.extents[0] = simplify(make(Op::FloorDivide, {longest - ir::integer(1), threads}) + ir::integer(1));
    clearing.launch.extents[schedule::first_thread_axis] = threads;
    return clearing;
}

}  // namespace polyc::codegen
