#include "transforms/edits.h"

#include "ir/accesses.h"
#include "ir/dependencies.h"
#include "parse/text/lexer.h"
#include "support/limits.h"

namespace polyc::transforms {
namespace {

/// Equally many take each other's places. Otherwise all the new ones go where the first old one was.
Inames with_replacements(const Inames& names, const Inames& replaced, const Inames& replacements) {
    Inames result;
    std::size_t found = 0;
    for (const auto& name : names) {
        if (!contains(replaced, name)) {
            add_once(result, name);
        } else if (replaced.size() == replacements.size()) {
            add_once(result, replacements[found++]);
        } else {
            for (const auto& replacement : replacements) add_once(result, replacement);
        }
    }
    return result;
}

}  // namespace

void require_inames(const ir::Kernel& kernel, const Names& inames) {
    for (const auto& iname : inames.names) kernel.require_iname(iname);
    if (to_name_set(inames.names).size() < inames.names.size()) refuse({}, "an iname is listed twice");
}

std::string variable_named(const ir::Kernel& kernel, const std::string& name) {
    const std::string rule = name.ends_with("_0") ? name.substr(0, name.size() - 2) : "";
    return !kernel.variables.contains(name) && kernel.rules.contains(rule) && kernel.variables.contains(rule) ? rule
                                                                                                              : name;
}

ir::Variable& require_variable(ir::Kernel& kernel, const std::string& given) {
    const std::string name = variable_named(kernel, given);
    if (!kernel.variables.contains(name))
        Refusal({}, cat("there is no variable '{}'", name)).suggest(name, keys(kernel.variables)).raise();
    return kernel.variables.at(name);
}

void require_tile(const ir::Kernel& kernel, const std::string& name) {
    if (!kernel.variables.contains(name) || kernel.variable(name).role != ir::Variable::Role::Derived)
        Refusal({}, cat("'{}' is no tile that add_prefetch or precompute has made", name))
            .suggest(name, keys(kernel.variables))
            .raise();
}

Set values_of(const ir::Kernel& kernel, const std::string& iname, const Selection& selection) {
    Set values = Set::empty();
    const Set* last = nullptr;  // Neighbours mostly share a domain.
    for (const auto& instruction : kernel.instructions) {
        if (!instruction.has_iname(iname) || !selection.has(instruction)) continue;
        if (last != nullptr && last->is_plainly_same(instruction.domain)) continue;
        last = &instruction.domain;
        values = (values | projected(kernel, instruction.domain, {iname})).simplified();
    }
    return values;
}

std::vector<Expr> version_of(const Inames& inames, std::int64_t group) {
    std::vector<Expr> version = {ir::integer(group)};
    for (const auto& iname : inames) version.push_back(ir::variable(iname));
    return version;
}

void replace_inames(Instruction& instruction, const Inames& replaced, const Inames& replacements,
                    const ir::Substitution& values) {
    instruction.rewrite([&](const Expr& expr) { return substitute(expr, values); });
    instruction.inames = with_replacements(instruction.inames, replaced, replacements);
    ir::check_loop_count(instruction.inames.size());
}

void rename_iname_in(Instruction& instruction, const std::string& old_name, const std::string& new_name) {
    instruction.domain =
        instruction.domain.renamed([&](const std::string& name) { return name == old_name ? new_name : name; });
    replace_inames(instruction, {old_name}, {new_name}, {{old_name, ir::variable(new_name)}});
}

void retire_inames(ir::Kernel& kernel, const Inames& replaced, const Inames& replacements) {
    const Inames unused = filtered(replaced, [&](const std::string& iname) {
        return !any_of(kernel.instructions, [&](const Instruction& one) { return one.has_iname(iname); });
    });
    std::vector<ir::Priority> priorities;
    for (const auto& [inames, where] : kernel.priorities) {
        // Where several inames are mixed into several, no order of the old ones says anything of the new.
        const bool is_mixed = replaced.size() > 1 && replacements.size() > 1;
        const Inames updated = with_replacements(inames, replaced, is_mixed ? Inames() : replacements);
        if (updated != inames && unused.size() < replaced.size())
            priorities.push_back({with_replacements(inames, unused, {}), where});
        priorities.push_back({updated, where});
    }
    kernel.priorities = std::move(priorities);
    for (const auto& iname : unused) kernel.inames.erase(iname);
}

void rewrite_cells(Instruction& instruction, const std::string& variable,
                   const std::function<Expr(const Expr&)>& rewriter) {
    instruction.rewrite_nodes([&](const Expr& node) {
        return node->op == ir::Op::Element && node->name == variable ? rewriter(node) : node;
    });
}

void rewrite_reads(Instruction& instruction, const std::function<Expr(const Expr&)>& rewriter) {
    for (auto* list : {&instruction.values, &instruction.predicates})
        for (auto& expr : *list) expr = rewriter(expr);
    for (auto& target : instruction.targets) target = with_args(target, mapped(target->args, rewriter));
}

bool touches(const Instruction& instruction, const std::string& variable) {
    return instruction.writes(variable) || variables_read(instruction).contains(variable);
}

void sort_instructions(ir::Kernel& kernel) {
    const ir::DependencyGraph graph(kernel.instructions);
    std::vector<Instruction> sorted;
    std::vector<bool> is_placed(kernel.instructions.size());
    for (std::size_t first = 0; first < is_placed.size(); ++first) {
        for (std::vector<std::size_t> waiting = {first}; !waiting.empty();) {
            const std::size_t next = waiting.back();
            std::optional<std::size_t> needed;
            for (const std::size_t earlier : graph.direct(next))
                if (!is_placed[earlier]) needed = std::min(earlier, needed.value_or(earlier));
            if (needed) {
                waiting.push_back(*needed);
                continue;
            }
            if (!is_placed[next]) sorted.push_back(std::move(kernel.instructions[next]));
            is_placed[next] = true;
            waiting.pop_back();
        }
    }
    kernel.instructions = std::move(sorted);
}

void remove_instruction(ir::Kernel& kernel, const std::string& id) {
    auto& instructions = kernel.instructions;
    const auto found =
        std::find_if(instructions.begin(), instructions.end(), [&](const auto& one) { return one.id == id; });
    const Instruction removed = std::move(*found);
    instructions.erase(found);
    for (auto& instruction : instructions)
        if (std::erase(instruction.depends_on, removed.id) > 0)
            for (const auto& earlier : removed.depends_on) add_once(instruction.depends_on, earlier);
}

void retire_variable(ir::Kernel& kernel, const std::string& name) {
    ir::Variable& variable = kernel.variables.at(name);
    if (!variable.type_source.empty()) return;
    if (kernel.unscheduled && kernel.unscheduled->variables.contains(name)) {
        variable.type_source = name;
    } else {
        kernel.variables.erase(name);
    }
}

void change_meaning(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& change) {
    change(kernel);
    if (!kernel.unscheduled) return;
    ir::Kernel reference = *kernel.unscheduled;
    change(reference);
    kernel.unscheduled = std::make_shared<const ir::Kernel>(std::move(reference));
}

ir::AddressSpace address_space(const std::string& name) {
    const auto space = name.empty() ? ir::AddressSpace::Automatic : ir::parse_address_space(name);
    if (!space) refuse({}, cat(R"(there is no address space '{}'; use "private", "local" or "global")", name));
    return *space;
}

std::string axis_label(const ir::Variable& array, std::size_t axis) {
    return axis < array.axes.size() && !array.axes[axis].name.empty() ? array.axes[axis].name : cat("{}", axis);
}

std::string add_temporary_like(ir::Kernel& kernel, const std::string& model, const std::string& base,
                               ir::Variable::Role role, const Location& at) {
    const std::string& source = kernel.variable(model).type_source;
    std::string name = kernel.fresh_name(base);
    kernel.variables[name] = {.name = name, .role = role, .where = at, .type_source = source.empty() ? model : source};
    return name;
}

std::string new_name(const ir::Kernel& kernel, const std::string& requested, const std::string& fallback) {
    if (requested.empty()) return kernel.fresh_name(fallback);
    if (kernel.has_name(parse::checked_name(requested))) refuse({}, cat("the name '{}' is already in use", requested));
    return requested;
}

void rewrite_all_cells(ir::Kernel& kernel, const std::string& name, const std::function<Expr(const Expr&)>& rewriter) {
    for (auto& instruction : kernel.instructions) rewrite_cells(instruction, name, rewriter);
}

}  // namespace polyc::transforms
