#include "offload/uses.h"

namespace polyc::offload {
namespace {

/// Of statements that share no loop.
bool is_wholly_before(const Instruction& a, const Instruction& b) {
    return !a.stamp.empty() && !b.stamp.empty() && a.stamp.time[0]->integer < b.stamp.time[0]->integer;
}

Expr value_given(const Instruction& instruction, std::size_t target) {
    if (instruction.kind == Instruction::Kind::Assign)
        return instruction.targets.size() == 1 ? inline_rules(instruction.values[0]) : nullptr;
    const ir::StepFacts& step = instruction.step();
    const bool chooses_index = step.reduction == ir::Reduction::ArgMin || step.reduction == ir::Reduction::ArgMax;
    if (step.combiner || !chooses_index || target != 1) return nullptr;
    return instruction.kind == Instruction::Kind::Update ? inline_rules(instruction.values.at(1)) : ir::integer(-1);
}

}  // namespace

Uses::Uses(const ir::Kernel& unscheduled) : kernel(unscheduled) {
    for (const auto& entry : kernel.variables) reads[entry.first] = writes[entry.first] = values[entry.first] = {};
    for (const auto& instruction : kernel.instructions) {
        Use place{&instruction};
        for (const auto& predicate : instruction.predicates) {
            add_reads(inline_rules(predicate), place);
            place.conditions.push_back(inline_rules(predicate));
        }
        for (const auto& value : instruction.values) add_reads(inline_rules(value), place);
        for (std::size_t i = 0; i < instruction.targets.size(); ++i) {
            const Expr cell = inline_rules(instruction.targets[i]);
            for (const auto& subscript : cell->args) add_reads(subscript, place);
            writes[cell->name].push_back({&instruction, place.conditions, cell});
            values[cell->name].push_back({&instruction, place.conditions, value_given(instruction, i)});
        }
    }
    // A result that is stored after the last read of it, as a region's scalars are, gives no read its value.
    for (const auto& name : kernel.arguments)
        std::erase_if(values.at(name), [&](const Use& store) {
            return all_of(reads.at(name),
                          [&](const Use& read) { return is_wholly_before(*read.instruction, *store.instruction); });
        });
    for (const auto& [name, assigned] : values)
        if (assigned.empty()) steady_.insert(name);
    // Each instruction comes after those that it depends on.
    for (const auto& instruction : kernel.instructions) {
        if (instruction.targets.empty()) continue;
        const ir::Variable& target = kernel.variable(instruction.targets[0]->name);
        const auto& assigned = values.at(target.name);
        if (!target.is_temporary() || !target.shape.empty() || assigned.size() != 1 || !assigned[0].expr) continue;
        if (!has_node(assigned[0].expr, [&](const Expr& x) { return x->op == Op::Element && !is_steady(x->name); }))
            steady_.insert(target.name);
    }
}

std::optional<Type> Uses::type_of(const std::string& name) const {
    const ir::Variable& variable = kernel.variable(name);
    const bool is_index = variable.role == ir::Variable::Role::Accumulator && values.at(name).at(0).expr;
    return is_index ? Type::I32 : variable.type;
}

void Uses::add_reads(const Expr& expr, const Use& place) {
    if (expr->op == Op::Element) reads[expr->name].push_back({place.instruction, place.conditions, expr});
    const bool is_lazy = expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or;
    for (std::size_t i = 0; i < expr->args.size(); ++i) {
        if (!is_lazy || i == 0) {
            add_reads(expr->args[i], place);
            continue;
        }
        Use arm = place;
        arm.conditions.push_back(i == 1 && expr->op != Op::Or ? expr->args[0] : negation(expr->args[0]));
        add_reads(expr->args[i], arm);
    }
}

}  // namespace polyc::offload
