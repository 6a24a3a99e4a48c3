#include "codegen/cuda/passes/block_order.h"

#include "codegen/loop_ir/effects.h"

namespace polyc::codegen {
namespace {

bool has_threads_that_meet(const Block& block) {
    bool found = false;
    for (const auto& outer : block)
        visit_statements(
            outer, [&](const Statement& one) { found = found || effects_of(one).meeting == Effects::Meeting::Block; });
    return found;
}

const ir::BlockOrder* order_of(const FunctionState& state) {
    const ir::BlockOrder* found = nullptr;
    for (const auto& [iname, order] : state.kernel.hardware.block_orders) {
        if (!state.kernel.inames.contains(iname) || state.kernel.tag(iname).kind != ir::Tag::Kind::Block)
            refuse(order.where, cat("'{}' must end up on an axis of the grid, to say which launch is meant", iname));
        if (!state.function.launch.bases.contains(iname)) continue;
        if (found != nullptr)
            Refusal(order.where, "this launch's blocks have an order already")
                .note(found->where, "it is given here")
                .raise();
        found = &order;
    }
    return found;
}

}  // namespace

Block for_each_block(Block body, std::size_t launch, bool is_for_producers, FunctionState& state) {
    const ir::BlockOrder* order = order_of(state);
    if (order == nullptr || state.program.specialization.target.is_cpu()) return body;
    const auto is_read_here = [&](const std::string& array) {
        return state.plan.accesses.contains(array) &&
               any_of(state.plan.accesses.at(array), [&](const ir::Access& access) {
                   return state.plan.placements[access.instruction].launch == launch;
               });
    };
    if (any_of(state.kernel.hardware.cache_prefetch.arrays, is_read_here))
        refuse(order->where, "prefetch_to_cache counts on the grid's own order, so it cannot go with order_blocks");
    state.function.loops_over_blocks = true;
    state.function.resident_blocks = order->resident_blocks;
    // The next block takes over the shared memory through which threads passed values.
    if (!is_for_producers && has_threads_that_meet(body)) body.push_back({Barrier{}});
    return {{ForBlocks{order->band, std::move(body), order->is_paired}}};
}

}  // namespace polyc::codegen
