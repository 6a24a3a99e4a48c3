#pragma once

// Steps that several transforms share.

#include <polyc/transforms.h>

#include "transforms/match.h"

namespace polyc::transforms {

using Inames = std::vector<std::string>;
using Role = ir::Variable::Role;
using TagKind = ir::Tag::Kind;

template <class Item>
std::vector<Item> inserted(std::vector<Item> items, std::size_t position, const Item& item) {
    items.insert(items.begin() + static_cast<int>(position), item);
    return items;
}

/// `requested` if there is one, which must be free, and else a free name like `fallback`.
std::string new_name(const ir::Kernel& kernel, const std::string& requested, const std::string& fallback);

/// Refuses a name that is no iname, or that is listed twice.
void require_inames(const ir::Kernel& kernel, const Names& inames);

/// The name itself, unless it is Loopy's `RULE_0` for the tile of a rule, which here has the rule's own name.
std::string variable_named(const ir::Kernel& kernel, const std::string& name);
/// Refuses a name that is no variable.
ir::Variable& require_variable(ir::Kernel& kernel, const std::string& given);

/// Refuses a name that is not that of a tile.
void require_tile(const ir::Kernel& kernel, const std::string& name);

/// The values that an iname has in the selected instructions, in terms of the parameters.
Set values_of(const ir::Kernel& kernel, const std::string& iname, const Selection& selection);
/// Whether an instruction is in all of these loops.
template <class Range>
bool is_inside(const ir::Instruction& instruction, const Range& inames) {
    return all_of(inames, [&](const std::string& iname) { return instruction.has_iname(iname); });
}

/// The version of a temporary that has a lifetime for each iteration of these loops.
std::vector<ir::Expr> version_of(const Inames& inames, std::int64_t group = 0);

/// Puts `replacements` where the nest has `replaced`, and `values` into all expressions. The domain is left alone.
void replace_inames(ir::Instruction& instruction, const Inames& replaced, const Inames& replacements,
                    const ir::Substitution& values);
/// Of its nest, its expressions and its domain.
void rename_iname_in(ir::Instruction& instruction, const std::string& old_name, const std::string& new_name);
/// Hands the priorities of replaced inames on, and drops those inames that no instruction has any more.
void retire_inames(ir::Kernel& kernel, const Inames& replaced, const Inames& replacements);

/// Rewrites each read and write of a variable.
void rewrite_cells(ir::Instruction& instruction, const std::string& variable,
                   const std::function<ir::Expr(const ir::Expr&)>& rewriter);
/// The same in all instructions.
void rewrite_all_cells(ir::Kernel& kernel, const std::string& name,
                       const std::function<ir::Expr(const ir::Expr&)>& rewriter);
/// Rewrites its values, its predicates and its targets' subscripts.
void rewrite_reads(ir::Instruction& instruction, const std::function<ir::Expr(const ir::Expr&)>& rewriter);
/// Whether it reads or writes the variable.
bool touches(const ir::Instruction& instruction, const std::string& variable);

/// Puts each instruction after those that it depends on, and otherwise keeps their order. Refuses a cycle.
void sort_instructions(ir::Kernel& kernel);
/// What waited for it then waits for what it waited for.
void remove_instruction(ir::Kernel& kernel, const std::string& id);

/// For a temporary that nothing writes any more, and that can therefore not infer its type.
void retire_variable(ir::Kernel& kernel, const std::string& name);

/// Changes what a kernel means, and so its unscheduled kernel too.
void change_meaning(ir::Kernel& kernel, const std::function<void(ir::Kernel&)>& change);

/// Automatic if the name is empty.
ir::AddressSpace address_space(const std::string& name);
/// The name of an axis, or else its number.
std::string axis_label(const ir::Variable& array, std::size_t axis);
/// A new temporary like `base`, whose type is that of `model`. Returns its name.
std::string add_temporary_like(ir::Kernel& kernel, const std::string& model, const std::string& base,
                               ir::Variable::Role role, const Location& at);

}  // namespace polyc::transforms
