#include "ir/embedding.h"

#include "domain/budget.h"
#include "support/limits.h"

namespace polyc::ir {
namespace {

std::string renamed(const std::string& name, const Renaming& names) {
    const auto found = names.find(name);
    return found == names.end() ? name : found->second;
}

Expr renamed(const Expr& expr, const Renaming& names) {
    return rewrite(expr, [&](const Expr& node) {
        if (node->op != Op::Variable && node->op != Op::Element && node->op != Op::RuleUse) return node;
        Node copy = *node;
        copy.name = renamed(node->name, names);
        copy.version.clear();
        return make(std::move(copy));
    });
}

void add_declarations(Kernel& host, const Kernel& guest, Embedding& embedding) {
    Renaming& names = embedding.names;
    const auto new_name = [&](const std::string& name, const std::string& suffix) -> const std::string& {
        return names[name] = host.fresh_name(embedding.prefix + name + suffix);
    };
    for (const auto& [name, iname] : guest.inames) host.inames[new_name(name, "")] = iname;
    for (const auto& [name, rule] : guest.rules) {
        const std::string& own = new_name(name, embedding.suffix);
        host.rules[own] = rule;
        for (std::size_t i = 0; i < rule.parameters.size(); ++i)
            names[rule_parameter(name, i)] = rule_parameter(own, i);
    }
    for (const auto& [name, variable] : guest.variables) {
        if (variable.role == Variable::Role::Argument) continue;
        Variable copy = variable;
        copy.name = new_name(name, embedding.suffix);
        for (auto& extent : copy.shape) extent = extent ? renamed(extent, names) : extent;
        host.variables[copy.name] = copy;
    }
    for (const auto& preamble : guest.preambles) add_once(host.preambles, preamble);
    host.callees.insert(guest.callees.begin(), guest.callees.end());
}

}  // namespace

std::vector<Instruction> embed(Kernel& host, const Kernel& guest, Embedding& embedding, NameSet& ids) {
    if (host.instructions.size() + guest.instructions.size() > limits::instructions)
        refuse({},
               cat("with those of '{}', this is over the limit of {} instructions", guest.name, limits::instructions));
    add_declarations(host, guest, embedding);
    const Renaming& names = embedding.names;
    Renaming new_ids;
    for (const auto& instruction : guest.instructions) {
        AnalysisBudget::check();
        const std::string base = embedding.prefix + instruction.id + embedding.suffix;
        std::string& id = new_ids[instruction.id] = base;
        for (int number = 0; !ids.insert(id).second; ++number) id = cat("{}_{}", base, number);
    }
    std::map<int, int> branchings;  // Below zero, they differ from the host's own and from any other guest's.
    std::vector<Instruction> instructions = guest.instructions;
    for (auto& instruction : instructions) {
        const auto place = static_cast<int>(std::ssize(host.instructions) + (&instruction - instructions.data()));
        instruction.stamp.time.clear();
        instruction.enclosure.blocks.clear();
        instruction.rewrite([&](const Expr& expr) { return renamed(expr, names); });
        instruction.domain = instruction.domain.renamed([&](const std::string& name) { return renamed(name, names); });
        for (auto& iname : instruction.inames) iname = names.at(iname);
        for (auto& id : instruction.depends_on) id = new_ids.at(id);
        for (auto& arm : instruction.enclosure.arms)
            arm.first = branchings.try_emplace(arm.first, -1 - place).first->second;
        instruction.statement = renamed(instruction.statement, new_ids);
        instruction.id = new_ids.at(instruction.id);
    }
    return instructions;
}

void require_as_written(const Kernel& kernel) {
    if (!kernel.unscheduled) return;
    const Kernel& written = *kernel.unscheduled;
    const auto is_in_place = [](const Instruction& now, const Instruction& before) {
        return now.id == before.id && now.inames == before.inames && now.depends_on == before.depends_on &&
               same(now.stamp.time, before.stamp.time);
    };
    const auto is_plain = [&](const auto& entry) {
        const Variable& variable = entry.second;
        return written.variables.contains(entry.first) && variable.space == written.variable(entry.first).space &&
               variable.axes.empty() && variable.temporary().storage.empty() && variable.temporary().copy_axes == 0;
    };
    if (!std::ranges::equal(kernel.instructions, written.instructions, is_in_place) ||
        !all_of(kernel.variables, is_plain) || !kernel.priorities.empty() || kernel.is_remapped ||
        any_of(kernel.inames, [](const auto& entry) { return entry.second.tag != Tag{}; }))
        Refusal({}, cat("'{}' has been transformed, so it cannot become a part of another kernel", kernel.name))
            .help("put the kernels together first, and transform the result")
            .raise();
}

std::vector<std::string> arguments_in_call_order(const Kernel& kernel) {
    auto names = filtered(kernel.ordered_arguments, [&](const auto& name) { return contains(kernel.arguments, name); });
    for (const auto& name : to_name_set(kernel.arguments)) add_once(names, name);
    return names;
}

}  // namespace polyc::ir
