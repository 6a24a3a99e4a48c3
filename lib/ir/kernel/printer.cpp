#include "ir/affine_conversion.h"
#include "ir/kernel.h"

namespace polyc::ir {
namespace {

std::string action(const Instruction& instruction) {
    const std::string targets = to_string(instruction.targets);
    const std::string values =
        join(instruction.values, ", ", [](const Expr& value) { return to_string(inline_rules(value)); });
    const std::string_view reduction =
        instruction.step().combiner ? instruction.step().combiner->name : to_string(instruction.step().reduction);
    switch (instruction.kind) {
        case Instruction::Kind::Assign: return cat("{} = {}", targets, values);
        case Instruction::Kind::Start: return cat("{} = {}.start()", targets, reduction);
        case Instruction::Kind::Update: return cat("{0} = {1}.update({0}, {2})", targets, reduction, values);
        case Instruction::Kind::Finish:
            return cat("{0} = {1}.{2}({0})", targets, reduction, instruction.step().is_scan ? "scan" : "finish");
        case Instruction::Kind::Nop: return "... nop";
        case Instruction::Kind::LocalBarrier: return "... lbarrier";
        case Instruction::Kind::GlobalBarrier: return "... gbarrier";
    }
    return "";
}

/// The versions of its cells, and the origins of its operations and its stand-ins.
std::vector<std::string> hidden_parts(const Instruction& instruction) {
    std::vector<std::string> versions;
    std::vector<std::string> origins;
    const auto add = [&](const Expr& node) {
        const Origin& origin = node->origin;
        if (!node->version.empty()) add_once(versions, cat("version ({}) of {}", to_string(node->version), node->name));
        if (origin.is_stand_in || (origin.number != 0 && node->op != Op::Element && !node->args.empty()))
            origins.push_back(
                cat("{} {}: {}", origin.is_stand_in ? "stand-in for" : "origin", origin.number, to_string(node)));
    };
    for (const auto* list : {&instruction.targets, &instruction.values, &instruction.predicates})
        for (const auto& expr : *list) visit(expr, add);
    append(versions, origins);
    return versions;
}

}  // namespace

std::string to_string(const Variable& variable) {
    const char* keyword = variable.is_temporary() ? "temp" : variable.role == Variable::Role::Table ? "const" : "arg";
    const ArgumentFacts& facts = variable.argument();
    std::string text = cat("{} {} : ", facts.formula ? "size" : keyword, variable.name);
    text += variable.type                    ? std::string(type_name(*variable.type))
            : variable.type_variable.empty() ? "?"
                                             : variable.type_variable;
    if (variable.is_array || !variable.shape.empty())
        text += cat("[{}{}]", variable.argument().has_batch_axes ? "..." : "",
                    join(variable.shape, ", ", [](const Expr& extent) { return extent ? to_string(extent) : "?"; }));
    if (variable.is_temporary() && variable.space != AddressSpace::Automatic)
        text += cat(" {}", to_string(variable.space));
    if (variable.argument().is_strided) text += " strided";
    if (facts.is_in_buffer) text += " in_buffer";
    if (facts.has_declared_strides) text += cat(" strides({})", to_string(facts.strides));
    if (facts.start) text += cat(" offset({})", to_string(facts.start));
    if (!facts.may_alias.empty()) text += cat(" may_alias {}", join(facts.may_alias));
    if (facts.formula)
        text += facts.formula->op == Op::Element ? cat(" = given({})", facts.formula->name)
                                                 : cat(" = {}", to_string(facts.formula));
    if (variable.argument().fixed_value) text += cat(" = {}", to_string(variable.argument().fixed_value));
    if (!variable.table().values.empty()) text += cat(" = [{}]", to_string(variable.table().values));
    return text;
}

std::string to_string(const Instruction& instruction) {
    if (instruction.predicates.empty()) return action(instruction);
    return cat("if {}: {}", to_string(inline_rules(conjunction(instruction.predicates))), action(instruction));
}

std::string domain_to_string(const Instruction& instruction) {
    // isl spells these three differently.
    const Expr condition = rewrite(to_expr(instruction.domain), [](const Expr& node) {
        if (node->op != Op::FloorDivide) return node;
        return make({.op = Op::Call, .name = "floor", .args = {make(Op::Divide, node->args)}});
    });
    std::string text = condition->op != Op::Boolean ? to_string(condition) : condition->integer != 0 ? "true" : "false";
    for (std::size_t at = text.find("=="); at != std::string::npos; at = text.find("==", at)) text.erase(at, 1);
    std::vector<std::string> parameters = instruction.domain.names();
    std::erase_if(parameters, [&](const std::string& name) { return instruction.has_iname(name); });
    return cat("[{}] -> {{ [{}] : {} }}", join(parameters), join(instruction.inames), text);
}

std::string to_string(const Kernel& kernel) {
    std::string text = cat("kernel {}\n", kernel.name);
    for (const auto& name : kernel.arguments) text += cat("    {}\n", to_string(kernel.variable(name)));
    for (const auto& [name, variable] : kernel.variables)
        if (variable.role != Variable::Role::Argument) text += cat("    {}\n", to_string(variable));
    for (const auto& assumption : kernel.assumptions) text += cat("    assume {}\n", assumption.text);
    for (const auto& [name, iname] : kernel.inames)
        if (iname.tag != Tag{}) text += cat("    tag {} : {}\n", name, to_string(iname.tag));
    for (const auto& priority : kernel.priorities) text += cat("    priority {}\n", join(priority.inames));
    for (const auto& instruction : kernel.instructions) {
        text += cat("\n    {} {{id={}", to_string(instruction), instruction.id);
        if (!instruction.depends_on.empty()) text += cat(", dep={}", join(instruction.depends_on, ":"));
        text += cat("}}\n        over {}\n", domain_to_string(instruction));
    }
    return text + "end\n";
}

std::string dump(const Kernel& kernel) {
    std::string text;
    for (const auto& instruction : kernel.instructions) {
        text += cat("{}: {}\n", instruction.id, to_string(instruction));
        text +=
            instruction.stamp.empty() ? "    no stamp\n" : cat("    stamp ({})\n", to_string(instruction.stamp.time));
        for (const auto& part : hidden_parts(instruction)) text += cat("    {}\n", part);
    }
    return text;
}

}  // namespace polyc::ir
