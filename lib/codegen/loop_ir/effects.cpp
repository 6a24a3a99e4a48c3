#include "codegen/loop_ir/effects.h"

#include "codegen/loop_ir/intrinsics.h"

namespace polyc::codegen {
namespace {

using Meeting = Effects::Meeting;

std::string_view name_of(const ir::Expr& target) {
    return target->op == ir::Op::Element || target->args.empty() ? target->name : name_of(target->args[0]);
}

Effects effects(Declare& it) {
    return {.expressions = {&it.value}, .written = it.storage.name};
}
Effects effects(Assign& it) {
    return {.expressions = {&it.target, &it.value}, .written = name_of(it.target)};
}
Effects effects(For& it) {
    Effects result{.expressions = {&it.low, &it.end}, .blocks = {&it.body}, .written = it.iname};
    if (it.condition) result.expressions.push_back(&it.condition);
    return result;
}
Effects effects(If& it) {
    return {.expressions = {&it.condition}, .blocks = {&it.then, &it.otherwise}};
}
Effects effects(Barrier& /*it*/) {
    return {.meeting = Meeting::Block};
}
Effects effects(VectorMove& it) {
    return {.expressions = {&it.vector, &it.first_cell}, .written = name_of(it.is_store ? it.first_cell : it.vector)};
}
Effects effects(AsyncCopy& it) {
    return {.expressions = {&it.first_target, &it.first_source, &it.condition}, .written = name_of(it.first_target)};
}
Effects effects(Atomic& it) {
    return {.expressions = {&it.target, &it.value}, .written = name_of(it.target)};
}
Effects effects(AllReduce& it) {
    Effects result{.expressions = {&it.group.member, &it.group.group},
                   .written = name_of(it.cells[0]),
                   .meeting = it.is_within_warp() ? Meeting::Warp : Meeting::Block};
    for (auto& cell : it.cells) result.expressions.push_back(&cell);
    return result;
}
Effects effects(Prefetch& it) {
    return {.expressions = {&it.first_cell, &it.cells}};
}
Effects effects(Perform& it) {
    const IntrinsicFacts& facts = *as_intrinsic(it.call);
    return {.expressions = {&it.call},
            .written = facts.written ? name_of(it.call->args[*facts.written]) : "",
            .meeting = facts.meeting};
}
Effects effects(Produce& it) {
    return {.blocks = {&it.body}, .written = it.thread};
}
Effects effects(ForBlocks& it) {
    return {.blocks = {&it.body}};
}

}  // namespace

Effects effects_of(const Statement& statement) {
    Effects result = std::visit([](auto& action) { return effects(action); }, const_cast<Statement&>(statement).action);
    std::erase_if(result.expressions, [](const ir::Expr* expr) { return !*expr; });
    return result;
}

void visit_expressions(const Statement& statement, const std::function<void(const ir::Expr&)>& visitor) {
    for (const ir::Expr* expr : effects_of(statement).expressions) visitor(*expr);
}

std::vector<Block*> inner_blocks(Statement& statement) {
    return effects_of(statement).blocks;
}

std::vector<const Block*> inner_blocks(const Statement& statement) {
    const std::vector<Block*> blocks = inner_blocks(const_cast<Statement&>(statement));
    return {blocks.begin(), blocks.end()};
}

void visit_statements(const Statement& statement, const std::function<void(const Statement&)>& visitor) {
    visitor(statement);
    for (const Block* block : inner_blocks(statement))
        for (const auto& inner : *block) visit_statements(inner, visitor);
}

void rewrite_expressions(Block& block, const std::function<ir::Expr(const ir::Expr&)>& rewriter) {
    for (auto& statement : block) {
        const Effects effects = effects_of(statement);
        for (ir::Expr* expr : effects.expressions) *expr = rewrite(*expr, rewriter);
        for (Block* inner : effects.blocks) rewrite_expressions(*inner, rewriter);
    }
}

void replace_statements(Block& block, const std::function<Block(Statement)>& replacement) {
    Block result;
    for (auto& statement : block) {
        for (Block* inner : inner_blocks(statement)) replace_statements(*inner, replacement);
        for (auto& one : replacement(std::move(statement))) result.push_back(std::move(one));
    }
    block = std::move(result);
}

NameSet names_in(const Statement& statement) {
    NameSet names;
    const auto add = [&](const ir::Expr& node) {
        if (node->op == ir::Op::Variable || node->op == ir::Op::Element) names.insert(node->name);
    };
    visit_statements(statement, [&](const Statement& inner) {
        visit_expressions(inner, [&](const ir::Expr& expr) { visit(expr, add); });
    });
    return names;
}

}  // namespace polyc::codegen
