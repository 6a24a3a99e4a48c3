#include "schedule/plan.h"

#include "ir/types/combiners.h"
#include "schedule/bundles.h"
#include "schedule/copies.h"
#include "schedule/meaning/reference.h"
#include "schedule/pipeline.h"
#include "schedule/planning.h"

namespace polyc::schedule {
namespace {

/// A lane's loop goes innermost, but a loop whose bound differs from lane to lane has to be inside it.
void unroll_lanes_that_set_bounds(ir::Kernel& kernel) {
    const NameSet bounds = kernel.bounding_scalars();
    for (const auto& instruction : kernel.instructions) {
        if (instruction.targets.empty() || !bounds.contains(instruction.targets[0]->name)) continue;
        for (const auto& iname : instruction.inames)
            if (kernel.tag(iname).is_lane()) kernel.inames.at(iname).tag = {ir::Tag::Kind::Unroll};
    }
}

/// Whether a tile is in a launch with mma.sync, which leaves few registers for a copy to pass through.
bool is_beside_products_in_warps(const Plan& plan, const ir::Variable& tile) {
    if (tile.role != ir::Variable::Role::Derived || tile.space != ir::AddressSpace::Local) return false;
    const ir::Tag in_warps{ir::Tag::Kind::TensorCores, static_cast<int>(ir::TensorCoreForm::Warps)};
    const std::size_t launch = plan.placements[plan.accesses.at(tile.name)[0].instruction].launch;
    for (std::size_t i = 0; i < plan.kernel.instructions.size(); ++i)
        if (plan.placements[i].launch == launch &&
            any_of(plan.kernel.instructions[i].inames,
                   [&](const std::string& iname) { return plan.kernel.tag(iname) == in_warps; }))
            return true;
    return false;
}

Plan with_launches(ir::Kernel kernel, const Target& target) {
    Plan plan{.kernel = std::move(kernel), .target = target};
    plan.context = plan.kernel.context();
    plan.root = std::make_unique<LoopNode>(build_loop_tree(plan.kernel));
    plan.accesses = accesses_by_variable(plan.kernel);
    plan_launches(plan);
    return plan;
}

/// The hardware axes that a reduction's updates use, and its start does not.
std::vector<std::size_t> spread_axes(const Plan& plan, const std::string& accumulator) {
    const auto& accesses = plan.accesses.at(accumulator);
    const auto& instructions = plan.kernel.instructions;
    std::array<int, axis_count> users = {};
    bool is_finished = false;
    for (const auto& access : accesses) {
        const auto kind = instructions[access.instruction].kind;
        is_finished = is_finished || (access.is_write && kind == ir::Instruction::Kind::Finish);
        // A rescaling runs wherever a part of the sum is.
        const bool rescales =
            kind == ir::Instruction::Kind::Update &&
            instructions[access.instruction].step().reduction != instructions[accesses[0].instruction].step().reduction;
        if (!access.is_write || kind == ir::Instruction::Kind::Finish || rescales) continue;
        for (std::size_t axis = 0; axis < axis_count; ++axis)
            if (!plan.placements[access.instruction].axes[axis].empty())
                users[axis] += kind == ir::Instruction::Kind::Update ? 1 : -1;
    }
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < axis_count; ++axis)
        if (is_finished && users[axis] > 0) axes.push_back(axis);
    return axes;
}

}  // namespace

void Plan::find_accesses() {
    accesses = accesses_by_variable(kernel);
    bundles = bundled(accesses);
}

bool Plan::runs_all_along(std::size_t instruction, std::size_t axis) const {
    const auto& targets = kernel.instructions[instruction].targets;
    if (targets.empty()) return true;
    const ir::Variable& target = kernel.variable(targets[0]->name);
    if (!target.is_temporary() || target.space == ir::AddressSpace::Global) return false;
    return target.space != ir::AddressSpace::Local || axis < first_thread_axis;
}

bool Plan::is_asynchronous(const ir::Instruction& instruction) const {
    const auto copy = as_plain_copy(instruction);
    if (!copy) return false;
    const ir::Variable& tile = kernel.variable(instruction.targets[0]->name);
    if (!instruction.assignment().runs_ahead && !is_in_ring(tile.name) && !is_beside_products_in_warps(*this, tile))
        return false;
    const ir::Variable& source = kernel.variable(copy->source->name);
    const auto has_threads = [&](const ir::Access& access) {
        return launches[placements[access.instruction].launch].block_size() > 1;
    };
    const bool is_global =
        source.is_temporary() ? source.space == ir::AddressSpace::Global : source.role == ir::Variable::Role::Argument;
    // A barrier parts the copy from any write to the cells that it reads, since that waits for it.
    return tile.space == ir::AddressSpace::Local && all_of(accesses.at(tile.name), has_threads) && is_global &&
           (source.is_array || !source.shape.empty()) && source.type == tile.type;
}

std::vector<std::size_t> Plan::reduction_axes(const std::string& accumulator) const {
    std::vector<std::size_t> axes;
    for (const std::size_t axis : spread_axes(*this, accumulator))
        if (axis >= first_thread_axis) axes.push_back(axis - first_thread_axis);
    return axes;
}

bool Plan::reduces_across_cluster(const std::string& accumulator) const {
    const auto is_in_any_order = [&](const ir::Access& access) {
        const ir::Instruction& step = kernel.instructions[access.instruction];
        return launches[placements[access.instruction].launch].cluster_blocks() > 1 &&
               (!access.is_write || (is_commutative(step) && !step.step().is_scan));
    };
    return all_of(accesses.at(accumulator), is_in_any_order) &&
           contains(spread_axes(*this, accumulator), std::size_t{0});
}

Plan make_plan(ir::Kernel kernel, const Target& target) {
    // Fixed parameters can make a subscript affine that was not.
    if (kernel.unscheduled) check_subscripts(kernel);
    unroll_lanes_that_set_bounds(kernel);
    Plan plan = with_launches(std::move(kernel), target);
    if (auto in_step = with_copies_in_step(plan)) plan = with_launches(std::move(*in_step), target);
    plan_storage(plan);
    plan_pipelines(plan);
    place_barriers(plan);
    return plan;
}

}  // namespace polyc::schedule
