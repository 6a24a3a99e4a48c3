#include "codegen/lowering/fixed_loops.h"

#include "ir/affine_conversion.h"

namespace polyc::codegen {

Set where_throughout(const Set& condition, std::size_t index, FixedLoops loops, const FunctionState& state) {
    const schedule::Launch& launch = state.function.launch;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::string& iname = state.plan.placements[index].axes[schedule::first_thread_axis + axis];
        if (iname.empty() || launch.bases.at(iname)->op != ir::Op::Integer) continue;
        const std::int64_t base = launch.bases.at(iname)->integer;
        loops.push_back({iname, base, base + launch.threads(axis) - 1});
    }
    return where_throughout(condition, loops);
}

Set where_throughout(const Set& condition, const FixedLoops& loops) {
    Set all;
    NameSet names;
    for (const auto& loop : loops) {
        all = all & between(loop.first, Affine::name(loop.iname), loop.last);
        names.insert(loop.iname);
    }
    return (Set() - (all - condition).without(names)).simplified();
}

Set guards_in(const ir::Instruction& instruction) {
    Set guards;
    visit(inline_rules(instruction.values[0]), [&](const Expr& node) {
        if (const auto holds = node->op == ir::Op::Select ? to_set(node->args[0]) : std::nullopt)
            guards = guards & *holds;
    });
    return guards;
}

}  // namespace polyc::codegen
