// A kernel may leave its types open. Which of its values are floats is then found on a copy with the widest types.

#include "gradient/steps.h"
#include "ir/accesses.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::autodiff {
namespace {

/// What flows into a subscript, a loop's bound or an operation on bits.
NameSet used_as_integers(const ir::Kernel& kernel) {
    NameSet names;
    const std::function<void(const Expr&)> add = [&](const Expr& expr) {
        if (expr->op == Op::Element) names.insert(expr->name);
        if (expr->op == Op::Cast || expr->op == Op::Call || is_comparison(expr->op)) return;
        for (const auto& arg : expr->args) add(arg);
    };
    const auto add_operands = [&](const Expr& node) {
        if (node->op == Op::Element || node->op == Op::BitNot || (node->op >= Op::ShiftLeft && node->op <= Op::BitXor))
            for (const auto& arg : node->args) add(arg);
    };
    for (auto instruction = kernel.instructions.rbegin(); instruction != kernel.instructions.rend(); ++instruction) {
        for (const auto& bound : instruction->bounds) add(bound);
        for (const auto* list : {&instruction->targets, &instruction->values, &instruction->predicates})
            for (const auto& expr : *list) visit(inline_rules(expr), add_operands);
        if (instruction->kind != Instruction::Kind::Assign) continue;
        const ir::Variable& target = kernel.variable(instruction->targets[0]->name);
        if (!target.type && names.contains(target.name)) add(inline_rules(instruction->values[0]));
    }
    return names;
}

Type widest_of(const std::vector<Type>& allowed) {
    const auto width = [](Type type) { return is_float(type) ? facts_of(type).bits : 0; };
    return *std::max_element(allowed.begin(), allowed.end(), [&](Type a, Type b) { return width(a) < width(b); });
}

}  // namespace

void find_types(System& system) {
    ir::Kernel typed = system.kernel;
    const NameSet integers = used_as_integers(typed);
    const NameSet written = typed.written_variables();
    for (const auto& [name, shared] : system.kernel.type_variables) {
        const bool is_index = any_of(integers, [&, &wanted = name](const std::string& integer) {
            return typed.variable(integer).type_variable == wanted;
        });
        const Type open = is_index ? Type::I64 : Type::F64;
        const Type type = shared.type.value_or(shared.allowed.empty() ? open : widest_of(shared.allowed));
        bind_type(typed, name, type);
        system.types[cat("{}{}", ir::to_type_variable, name)] = type;
    }
    NameSet read_first;
    NameSet set_first;
    for (const auto& instruction : typed.instructions) {
        for (const auto& name : variables_read(instruction))
            if (!set_first.contains(name)) read_first.insert(name);
        for (const auto& target : instruction.targets) set_first.insert(target->name);
    }
    for (const auto& name : system.kernel.arguments) {
        const ir::Variable& argument = typed.variable(name);
        if (!argument.type && !argument.argument().is_index && (!written.contains(name) || read_first.contains(name)))
            bind_type(typed, name, integers.contains(name) ? Type::I64 : Type::F64);
    }
    infer_types(typed, plain_integer);
    for (const auto& [name, variable] : typed.variables) {
        const Type type = system.types[name] = known_type(variable.type);
        if (is_complex(type))
            refuse(variable.where, cat("'{}' is complex, and only real values can be differentiated", name));
        if (type == Type::F64 && variable.is_array) system.gradient_type = type;
    }
}

}  // namespace polyc::autodiff
