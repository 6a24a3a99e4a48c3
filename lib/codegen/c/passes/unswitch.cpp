#include "codegen/c/passes/passes.h"

#include "codegen/loop_ir/effects.h"

namespace polyc::codegen {
namespace {

/// The test that is all of a loop's body, if no iteration can change its outcome.
const If* steady_test(const For& loop) {
    const If* test = loop.body.size() == 1 ? std::get_if<If>(&loop.body[0].action) : nullptr;
    if (test == nullptr || loop.is_unrolled || loop.condition || has_node(test->condition, ir::Op::Element))
        return nullptr;
    const NameSet tested = variables_in(test->condition);
    bool has_simd = false;
    bool changes = tested.contains(loop.iname);
    visit_statements(loop.body[0], [&](const Statement& statement) {
        const auto* inner = std::get_if<For>(&statement.action);
        const auto* assign = std::get_if<Assign>(&statement.action);
        has_simd = has_simd || (inner != nullptr && inner->is_simd);
        changes = changes || (assign != nullptr && tested.contains(assign->target->name));
    });
    return has_simd && !changes ? test : nullptr;
}

}  // namespace

void unswitch_simd_loops(Block& block) {
    for (auto& statement : block) {
        for (Block* inner : inner_blocks(statement)) unswitch_simd_loops(*inner);
        const auto* loop = std::get_if<For>(&statement.action);
        const If* test = loop == nullptr ? nullptr : steady_test(*loop);
        if (test == nullptr) continue;
        const auto around = [&](const Block& body) {
            return body.empty() ? Block()
                                : Block{{For{loop->iname, loop->low, loop->end, false, body, false, loop->step}}};
        };
        statement = {If{test->condition, around(test->then), around(test->otherwise)}};
    }
}

}  // namespace polyc::codegen
