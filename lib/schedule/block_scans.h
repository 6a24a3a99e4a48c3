#pragma once

#include "schedule/plan.h"

namespace polyc::schedule {

/// The axes of the grid along which blocks scan their values of an accumulator. Empty if no scan of blocks has it.
inline std::vector<std::size_t> scanned_grid_axes(const Plan& plan, const std::string& accumulator) {
    const Placement* update = nullptr;
    const Placement* scan = nullptr;
    for (const auto& access : plan.accesses.at(accumulator)) {
        const ir::Instruction& step = plan.kernel.instructions[access.instruction];
        if (!access.is_write) continue;
        if (step.kind == ir::Instruction::Kind::Update) update = &plan.placements[access.instruction];
        if (step.step().is_scan) scan = &plan.placements[access.instruction];
    }
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; update != nullptr && scan != nullptr && axis < first_thread_axis; ++axis)
        if (!update->axes[axis].empty() && scan->axes[axis].empty()) axes.push_back(axis);
    return axes;
}

}  // namespace polyc::schedule
