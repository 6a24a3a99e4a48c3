#include "codegen/cuda/passes/shared_memory.h"

#include "codegen/cuda/swizzles.h"
#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

using ir::Expr;

Expr further_along(const Expr& cell, std::int64_t cells) {
    std::vector<Expr> indices = cell->args;
    indices.back() = indices.back() + ir::integer(cells);
    return with_args(cell, std::move(indices));
}

/// Neighbouring chunks of a swizzled row are not neighbours in memory.
Block within_chunks(Statement statement, const NameSet& swizzled) {
    const auto bytes = [](const Expr& cell) { return static_cast<std::int64_t>(size_of(type_of(cell))); };
    if (const auto* move = std::get_if<VectorMove>(&statement.action);
        move != nullptr && swizzled.contains(move->first_cell->name) &&
        move->lanes * bytes(move->first_cell) > move->width)
        refuse(move->first_cell->where,
               cat("'{}' is swizzled, so a vector of it must be aligned, and have at most {} bytes",
                   move->first_cell->name, swizzle::chunk_bytes));
    const auto* copy = std::get_if<AsyncCopy>(&statement.action);
    if (copy == nullptr || !swizzled.contains(copy->first_target->name)) return {std::move(statement)};
    Block copies;
    const std::int64_t step = copy->width / bytes(copy->first_target);
    for (std::int64_t at = 0; at < copy->cells; at += step)
        copies.push_back({AsyncCopy{further_along(copy->first_target, at), further_along(copy->first_source, at), step,
                                    copy->width, copy->condition}});
    return copies;
}

/// The tiles that the tensor cores read in the background, and that no ring guards.
bool has_factors_behind_barriers(const FunctionState& state) {
    bool found = false;
    const auto note = [&](const Expr& node) {
        found = found || (is_intrinsic(node, Intrinsic::Factor) && !state.plan.is_in_ring(node->args[0]->name));
    };
    for (const auto& outer : state.function.body)
        visit_statements(
            outer, [&](const Statement& one) { visit_expressions(one, [&](const Expr& expr) { visit(expr, note); }); });
    return found;
}

/// Before every barrier, unless its block plainly writes no tile since the one before. Copies end at a barrier.
void add_proxy_fences(Block& block, const NameSet& tiles, bool has_async_copies) {
    bool may_have_written = true;
    for (auto& statement : block) {
        if (auto* barrier = std::get_if<Barrier>(&statement.action))
            barrier->fences_proxy = std::exchange(may_have_written, has_async_copies);
        for (Block* inner : inner_blocks(statement)) add_proxy_fences(*inner, tiles, has_async_copies);
        visit_statements(statement, [&](const Statement& one) {
            may_have_written = may_have_written || tiles.contains(std::string(effects_of(one).written));
        });
    }
}

}  // namespace

NameSet swizzled_tiles(const schedule::Plan& plan) {
    for (const auto& [name, where] : plan.kernel.hardware.swizzles)
        if (!plan.accesses.contains(name) || !swizzle::fits(plan.kernel.variable(name)))
            refuse(where, cat("'{}' must be in local memory of its own, and {}", name, swizzle::demand));
    return to_name_set(keys(plan.kernel.hardware.swizzles));
}

void finish_shared_memory(FunctionState& state) {
    DeviceFunction& function = state.function;
    if (state.has_bulk_stores) function.body.push_back(perform(Intrinsic::AwaitBoxReads, {ir::integer(0)}));
    NameSet swizzled;
    for (auto& storage : function.shared) {
        if (!storage.is_swizzled) continue;
        swizzled.insert(storage.name);
        storage.alignment = swizzle::rows * swizzle::panel_bytes;
    }
    if (!swizzled.empty()) {
        if (has_factors_behind_barriers(state)) add_proxy_fences(function.body, swizzled, function.has_async_copies);
        replace_statements(function.body, [&](Statement one) { return within_chunks(std::move(one), swizzled); });
    }
    // A line that cp.async has to put into two of shared memory costs it two requests, so odd sizes come last.
    std::ranges::stable_sort(function.shared, std::greater(), [&](const Storage& storage) {
        return std::pair(storage.alignment, function.has_async_copies && storage.bytes() % swizzle::panel_bytes == 0);
    });
}

}  // namespace polyc::codegen
