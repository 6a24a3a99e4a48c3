#include "codegen/cuda/passes/block_order.h"

#include "codegen/loop_ir/effects.h"

namespace polyc::codegen {
namespace {

bool has_threads_that_meet(const Block& block) {
    bool found = false;
    for (const auto& outer : block)
        visit_statements(outer, [&](const Statement& one) { found = found || effects_of(one).meeting == Effects::Meeting::Block; });
    return found;
}

}  // namespace

Block for_each_block(Block body, bool is_for_producers, FunctionState& state) {
    const auto& order = state.kernel.hardware.block_order;
    if (!order || state.program.specialization.target.is_cpu()) return body;
    if (!state.kernel.hardware.cache_prefetch.arrays.empty())
        refuse(order->where, "prefetch_to_cache counts on the grid's own order, so it cannot go with order_blocks");
    state.function.loops_over_blocks = true;
    state.function.resident_blocks = order->resident_blocks;
    // The next block takes over the shared memory through which threads passed values.
    if (!is_for_producers && has_threads_that_meet(body)) body.push_back({Barrier{}});
    return {{ForBlocks{order->band, std::move(body)}}};
}

}  // namespace polyc::codegen
