#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

Set where_throughout(const Set& condition, std::size_t index, FixedLoops loops, const FunctionState& state) {
    const schedule::Launch& launch = state.function.launch;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::string& iname = state.plan.placements[index].axes[schedule::first_thread_axis + axis];
        if (iname.empty() || launch.bases.at(iname)->op != ir::Op::Integer) continue;
        const std::int64_t base = launch.bases.at(iname)->integer;
        loops.push_back({iname, base, base + launch.threads(axis) - 1});
    }
    Set all;
    NameSet names;
    for (const auto& loop : loops) {
        all = all & between(loop.first, Affine::name(loop.iname), loop.last);
        names.insert(loop.iname);
    }
    return (Set() - (all - condition).without(names)).simplified();
}

}  // namespace polyc::codegen
