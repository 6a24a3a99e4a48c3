#include "schedule/plan.h"

namespace polyc::schedule {
namespace {

std::string launch_heading(const Launch& launch) {
    const auto threads = launch.extents.begin() + first_thread_axis;
    return cat("launch grid ({}) block ({})", ir::to_string({launch.extents.begin(), threads}),
               ir::to_string({threads, launch.extents.end()}));
}

std::string tree_text(const Plan& plan, const LoopNode& parent, const std::string& indent) {
    std::string text;
    for (const LoopNode& node : parent.body) {
        if (node.has_barrier_before) text += indent + "barrier\n";
        const std::string heading = node.kind == LoopNode::Kind::Launch ? launch_heading(plan.launches[node.index])
                                    : node.kind == LoopNode::Kind::Loop
                                        ? "for " + node.iname
                                        : to_string(plan.kernel.instructions[node.index]);
        text += cat("{}{}\n{}", indent, heading, tree_text(plan, node, indent + "    "));
    }
    return parent.has_barrier_at_end ? text + indent + "barrier\n" : text;
}

}  // namespace

std::string dump(const Plan& plan) {
    std::string text;
    for (const auto& [name, variable] : plan.kernel.variables)
        if (variable.is_temporary() && plan.accesses.contains(name)) text += to_string(variable) + '\n';
    for (const Hazard& hazard : plan.hazards)
        text += cat("hazard on {} from {} to {}\n", hazard.array, plan.kernel.instructions[hazard.first].id,
                    plan.kernel.instructions[hazard.second].id);
    return text + tree_text(plan, *plan.root, "");
}

}  // namespace polyc::schedule
