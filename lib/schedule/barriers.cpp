#include "schedule/planning.h"

#include "schedule/pairs.h"

namespace polyc::schedule {
namespace {

/// Whether a barrier lies in a sequence from the start of position `from` to the start of position `to`, which may be
/// its end.
bool has_barrier(const Plan& plan, const LoopNode& parent, std::size_t from, std::size_t to) {
    for (std::size_t position = from; position <= to; ++position) {
        if (position == parent.body.size()) return parent.has_barrier_at_end;
        const LoopNode& node = parent.body[position];
        const bool is_written = node.kind == LoopNode::Kind::Statement &&
                                plan.kernel.instructions[node.index].kind == ir::Instruction::Kind::LocalBarrier;
        if (node.has_barrier_before || is_written) return true;
    }
    return false;
}

void add_hazards(Plan& plan, const Execution& first, const Execution& second, const Set& conflicts) {
    // A time has a component for each position of the path, and one before it for each loop.
    std::vector<std::optional<std::size_t>> loop_steps;
    const Path& path = first.placement().path;
    for (std::size_t step = 0; step < path.size(); ++step) {
        if (path[step].parent->kind == LoopNode::Kind::Loop) loop_steps.emplace_back(step);
        loop_steps.emplace_back();
    }
    for (const auto& way : ways_to_precede(first.time(), second.time()))
        if (!(conflicts & way.holds).is_empty())
            plan.hazards.push_back({first.access().instruction, second.access().instruction, loop_steps[way.component],
                                    first.access().expr->name});
}

void find_hazards(Plan& plan) {
    for_each_shared_pair(plan, [&](const Execution& a, const Execution& b, const Set& same_cell) {
        if (plan.is_in_ring(a.access().expr->name)) return;
        Set conflicts = same_cell & may_agree(a.ids(0, first_thread_axis), b.ids(0, first_thread_axis));
        // Even the thread that started a copy has to wait for it.
        if (!plan.is_asynchronous(a.instruction()) && !plan.is_asynchronous(b.instruction()))
            conflicts =
                conflicts & must_differ(a.ids(first_thread_axis, axis_count), b.ids(first_thread_axis, axis_count));
        if (conflicts.is_empty()) return;
        add_hazards(plan, a, b, conflicts);
        add_hazards(plan, b, a, conflicts);
    });
}

}  // namespace

bool is_covered(const Plan& plan, const Hazard& hazard) {
    const Path& first = plan.placements[hazard.first].path;
    const Path& second = plan.placements[hazard.second].path;
    const std::size_t shared = shared_steps(first, second);
    if (!hazard.carried_by &&
        has_barrier(plan, *first[shared - 1].parent, first[shared - 1].position + 1, second[shared - 1].position))
        return true;
    // On its way out of its own loops, or on the way into the other's.
    const std::size_t outermost = hazard.carried_by.value_or(shared);
    for (std::size_t step = outermost; step < first.size(); ++step)
        if (has_barrier(plan, *first[step].parent, first[step].position + 1, first[step].parent->body.size()))
            return true;
    for (std::size_t step = outermost; step < second.size(); ++step)
        if (has_barrier(plan, *second[step].parent, 0, second[step].position)) return true;
    return false;
}

void place_barriers(Plan& plan) {
    find_hazards(plan);
    // Inner loops first, and in each the earliest second statement: a barrier there may cover later hazards too.
    const auto level = [&](const Hazard& hazard) {
        return hazard.carried_by.value_or(
            shared_steps(plan.placements[hazard.first].path, plan.placements[hazard.second].path) - 1);
    };
    const auto order = [&](const Hazard& hazard) {
        const std::size_t step = level(hazard);
        return std::tuple(-static_cast<int>(step), hazard.carried_by.has_value(),
                          plan.placements[hazard.second].path[step].position);
    };
    std::stable_sort(plan.hazards.begin(), plan.hazards.end(),
                     [&](const Hazard& a, const Hazard& b) { return order(a) < order(b); });
    for (const auto& hazard : plan.hazards) {
        if (is_covered(plan, hazard)) continue;
        const Step& step = plan.placements[hazard.second].path[level(hazard)];
        (hazard.carried_by ? step.parent->has_barrier_at_end : step.parent->body[step.position].has_barrier_before) =
            true;
    }
}

}  // namespace polyc::schedule
