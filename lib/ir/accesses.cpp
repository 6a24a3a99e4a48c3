#include "ir/accesses.h"

#include "ir/affine_conversion.h"

namespace polyc::ir {
namespace {

using Visitor = std::function<void(const Occurrence&)>;

Occurrence under(Occurrence place, const Expr& condition, bool outcome) {
    const Expr plain = inline_rules(condition);
    place.domain = place.domain & may_be(plain, outcome);
    place.is_certain = place.is_certain && is_affine_condition(plain);
    return place;
}

void walk(const Expr& expr, Occurrence place, const Visitor& visitor) {
    place.expr = expr;
    visitor(place);
    const auto& args = expr->args;
    const auto walk_if = [&](const Expr& arm, bool outcome) {
        if (has_node(arm, Op::Element) || has_node(arm, Op::RuleUse))
            walk(arm, under(place, args[0], outcome), visitor);
    };
    if (expr->op == Op::RuleUse) {
        walk(apply_rule(expr), place, visitor);
    } else if (expr->op == Op::Select) {
        walk(args[0], place, visitor);
        walk_if(args[1], true);
        walk_if(args[2], false);
    } else if (expr->op == Op::And || expr->op == Op::Or) {
        walk(args[0], place, visitor);
        walk_if(args[1], expr->op == Op::And);
    } else {
        for (const auto& arg : args) walk(arg, place, visitor);
    }
}

/// Returns where the instruction's targets are written.
Occurrence walk_instruction(const Instruction& instruction, const Visitor& visitor) {
    Occurrence place{.domain = instruction.domain};
    for (const auto& bound : instruction.bounds) walk(bound, place, visitor);
    for (const auto& predicate : instruction.predicates) {
        walk(predicate, place, visitor);
        place = under(place, predicate, true);
    }
    for (const auto& value : instruction.values) walk(value, place, visitor);
    for (const auto& target : instruction.targets)
        for (const auto& index : target->args) walk(index, place, visitor);
    return place;
}

}  // namespace

void visit_occurrences(const Instruction& instruction, const Visitor& visitor) {
    walk_instruction(instruction, visitor);
}

std::vector<Access> accesses_of(const Kernel& kernel, std::size_t index) {
    const Instruction& instruction = kernel.instructions[index];
    std::vector<Access> accesses;
    const auto add = [&](Occurrence place, const Expr& cell, bool is_write) {
        place.expr = inline_rules(cell);
        // Only the latest are compared, so that a long expression stays linear.
        constexpr std::size_t compared = 16;
        for (std::size_t i = accesses.size() - std::min(accesses.size(), compared); i < accesses.size(); ++i)
            if (accesses[i].is_write == is_write && accesses[i].is_certain == place.is_certain &&
                same(accesses[i].expr, place.expr) && accesses[i].domain.is_plainly_same(place.domain))
                return;
        accesses.push_back({place, index, is_write});
    };
    const Occurrence written = walk_instruction(instruction, [&](const Occurrence& place) {
        if (place.expr->op == Op::Element) add(place, place.expr, false);
    });
    for (const auto& target : instruction.targets) {
        if (instruction.kind == Instruction::Kind::Update || instruction.kind == Instruction::Kind::Finish)
            add(written, target, false);
        add(written, target, true);
    }
    return accesses;
}

AccessesByVariable accesses_by_variable(const Kernel& kernel) {
    AccessesByVariable all;
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i)
        for (auto& access : located_at(kernel.instructions[i].where, [&] { return accesses_of(kernel, i); }))
            all[access.expr->name].push_back(std::move(access));
    return all;
}

NameSet variables_read(const Instruction& instruction) {
    NameSet names;
    const auto collect = [&](const std::vector<Expr>& exprs) {
        for (const auto& expr : exprs)
            visit(inline_rules(expr), [&](const Expr& node) {
                if (node->op == Op::Element) names.insert(node->name);
            });
    };
    collect(instruction.bounds);
    collect(instruction.predicates);
    collect(instruction.values);
    for (const auto& target : instruction.targets) collect(target->args);
    return names;
}

bool is_provable(const Kernel& kernel, const Instruction& instruction, const Expr& index, const Expr& extent) {
    const auto is_data = [&](const Expr& bound) {
        return kernel.variable(bound->name).role != Variable::Role::Derived;
    };
    if (!is_affine(index) || !is_affine(extent)) return false;
    if (!any_of(instruction.bounds, is_data)) return true;
    // Loop bounds that come from data may or may not keep it in range.
    const Expr inside = is_within(index, extent);
    return (instruction.domain & kernel.context()).implies(may_be(inside, true));
}

std::optional<std::string> array_chosen_from(const Expr& value) {
    NameSet arrays;
    const std::function<bool(const Expr&)> only_chooses = [&](const Expr& part) {
        if (part->op == Op::Select) return only_chooses(part->args[1]) && only_chooses(part->args[2]);
        if (part->op == Op::Element) arrays.insert(part->name);
        return part->op == Op::Element || (is_integer(part, 0) && !part->type);
    };
    return only_chooses(value) && arrays.size() == 1 ? std::optional(*arrays.begin()) : std::nullopt;
}

}  // namespace polyc::ir
