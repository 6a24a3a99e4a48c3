#include "codegen/loop_ir/loop_ir.h"

#include "support/integers.h"
#include "support/limits.h"

namespace polyc::codegen {

std::int64_t Storage::bytes() const {
    std::int64_t total = static_cast<std::int64_t>(size_of(type)) * std::max<std::int64_t>(lanes, 1);
    for (const std::int64_t extent : extents) total = checked_multiply(total, extent);
    return total;
}

std::string axis_index(std::size_t axis) {
    return cat("#axis{}", axis);
}

std::int64_t DeviceFunction::shared_bytes() const {
    std::int64_t total = 0;
    for (const auto& storage : shared) total = checked_add(total, ceil_divide(storage.bytes(), 16) * 16);
    return total;
}

std::int64_t DeviceFunction::dynamic_shared_bytes() const {
    return shared_bytes() > limits::static_shared_bytes ? shared_bytes() : 0;
}

std::vector<const ir::Variable*> Program::parameters() const {
    std::vector<const ir::Variable*> list;
    for (const auto& name : kernel.arguments)
        if (!kernel.variable(name).fixed_value) list.push_back(&kernel.variable(name));
    for (const auto& [name, variable] : kernel.variables)
        if (variable.is_temporary() && variable.space == ir::AddressSpace::Global && written.contains(name))
            list.push_back(&variable);
    return list;
}

Type Program::passed_type(const ir::Variable& scalar) const {
    return scalar.is_index && scalar.type == Type::I32 ? index_type() : scalar.type.value_or(Type::I32);
}

std::vector<ir::Expr*> expressions_of(Statement& statement) {
    std::vector<ir::Expr*> exprs;
    if (auto* declare = std::get_if<Declare>(&statement.action)) exprs = {&declare->value};
    if (auto* assign = std::get_if<Assign>(&statement.action)) exprs = {&assign->target, &assign->value};
    if (auto* copy = std::get_if<AsyncCopy>(&statement.action)) exprs = {&copy->first_target, &copy->first_source};
    if (auto* atomic = std::get_if<Atomic>(&statement.action)) exprs = {&atomic->target, &atomic->value};
    if (auto* loop = std::get_if<For>(&statement.action)) exprs = {&loop->low, &loop->end};
    if (auto* test = std::get_if<If>(&statement.action)) exprs = {&test->condition};
    if (auto* move = std::get_if<VectorMove>(&statement.action)) exprs = {&move->vector, &move->first_cell};
    if (auto* reduce = std::get_if<AllReduce>(&statement.action))
        exprs = {&reduce->accumulator, &reduce->member, &reduce->scratch};
    if (auto* prefetch = std::get_if<Prefetch>(&statement.action)) exprs = {&prefetch->first_cell, &prefetch->cells};
    std::erase_if(exprs, [](const ir::Expr* expr) { return !*expr; });
    return exprs;
}

void visit_expressions(const Statement& statement, const std::function<void(const ir::Expr&)>& visitor) {
    for (const ir::Expr* expr : expressions_of(const_cast<Statement&>(statement))) visitor(*expr);
}

std::vector<Block*> inner_blocks(Statement& statement) {
    if (auto* loop = std::get_if<For>(&statement.action)) return {&loop->body};
    if (auto* test = std::get_if<If>(&statement.action)) return {&test->then, &test->otherwise};
    return {};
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

Block branch(const ir::Expr& condition, Block then, Block otherwise) {
    if (condition->op == ir::Op::Boolean) return condition->integer != 0 ? std::move(then) : std::move(otherwise);
    if (then.empty() && otherwise.empty()) return {};
    if (const If* inner = then.size() == 1 && otherwise.empty() ? std::get_if<If>(&then[0].action) : nullptr;
        inner != nullptr && inner->otherwise.empty())
        return {{If{ir::conjunction({condition, inner->condition}), inner->then}}};
    return {{If{condition, std::move(then), std::move(otherwise)}}};
}

}  // namespace polyc::codegen
