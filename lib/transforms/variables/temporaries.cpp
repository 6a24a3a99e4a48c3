// Where temporaries live, and how many copies they have.

#include "ir/accesses.h"
#include "parse/text/lexer.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/variables/turns.h"

namespace polyc::transforms {
namespace {

ir::Variable& temporary(ir::Kernel& kernel, const std::string& name) {
    ir::Variable& variable = require_variable(kernel, name);
    if (!variable.is_temporary()) refuse({}, cat("'{}' is not a temporary", name));
    return variable;
}

/// Accumulators get their copies by themselves, and a loop's bound has to stay a scalar.
std::vector<std::string> temporaries_to_privatize(ir::Kernel& kernel, const Call& call) {
    std::vector<std::string> names = call.names("only_var_names").names;
    for (auto& name : names) name = temporary(kernel, name).name;
    return filtered(names.empty() ? keys(kernel.variables) : names, [&](const std::string& name) {
        const ir::Variable& variable = kernel.variable(name);
        return variable.is_temporary() && variable.role != Role::Accumulator &&
               !kernel.bounding_scalars().contains(name);
    });
}

template <class Item>
std::vector<Item> erased(std::vector<Item> items, std::size_t position) {
    if (position < items.size()) items.erase(items.begin() + static_cast<int>(position));
    return items;
}

void privatize_temporaries_with_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("privatizing_inames");
    require_inames(kernel, inames);
    for (const auto& name : temporaries_to_privatize(kernel, call)) {
        for (const auto& iname : inames.names) {
            if (!any_of(kernel.instructions, [&](const auto& one) { return one.writes(name) && one.has_iname(iname); }))
                continue;
            for (const auto& user : kernel.instructions)
                if (!user.has_iname(iname) && touches(user, name))
                    Refusal({}, cat("'{}' cannot have a copy for each '{}': '{}' uses it outside that loop", name,
                                    iname, user.statement_id()))
                        .note(user.where, "this is the instruction")
                        .help("name the temporaries with only_var_names")
                        .raise();
            ir::Variable& variable = kernel.variables.at(name);
            variable.shape.emplace_back();
            if (!variable.axes.empty()) variable.axes.emplace_back();
            ++variable.edit_temporary().copy_axes;
            rewrite_all_cells(kernel, name, [&](const Expr& cell) {
                return with_args(cell, inserted(cell->args, cell->args.size(), ir::variable(iname)));
            });
        }
    }
}

const Declaration declared_privatize_temporaries_with_inames(
    "privatize_temporaries_with_inames(privatizing_inames: names, only_var_names: names = None)",
    privatize_temporaries_with_inames, "Gives the temporaries that some loops write a copy for each iteration.");

void unprivatize_temporaries_with_inames(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("privatizing_inames");
    require_inames(kernel, inames);
    for (const auto& name : temporaries_to_privatize(kernel, call)) {
        ir::Variable& variable = kernel.variables.at(name);
        for (std::size_t axis = variable.shape.size(); axis-- > 0;) {
            const std::vector<ir::Access> accesses = accesses_by_variable(kernel)[name];
            const auto is_listed = [&](const ir::Access& access) {
                const Expr& index = access.expr->args[axis];
                return index->op == Op::Variable && contains(inames.names, index->name);
            };
            if (accesses.empty() || !all_of(accesses, is_listed)) continue;
            const bool is_copy = axis + variable.temporary().copy_axes >= variable.shape.size();
            // The subscript still tells values apart, so the check sees any that would share a cell too soon.
            rewrite_all_cells(kernel, name, [&](const Expr& cell) {
                const auto& version = cell->version;
                return with_version(with_args(cell, erased(cell->args, axis)),
                                    is_copy ? version : inserted(version, version.size(), cell->args[axis]));
            });
            variable.shape = erased(variable.shape, axis);
            variable.axes = erased(variable.axes, axis);
            variable.edit_temporary().copy_axes -= is_copy ? 1 : 0;
        }
    }
}

const Declaration declared_unprivatize_temporaries_with_inames(
    "unprivatize_temporaries_with_inames(privatizing_inames: names, only_var_names: names = None)",
    unprivatize_temporaries_with_inames,
    "Drops each axis of a temporary whose subscript is always one of these inames.");

void set_temporary_address_space(ir::Kernel& kernel, const Call& call) {
    const Names names = call.names("temp_var_names");
    const std::string space = call.text("address_space");
    for (const auto& name : names.names) {
        ir::Variable& variable = temporary(kernel, name);
        if (variable.role == Role::Accumulator && address_space(space) != ir::AddressSpace::Private)
            refuse({}, cat("'{}' is a reduction's accumulator, which is always private", name));
        variable.space = address_space(space);
    }
}

const Declaration declared_set_temporary_address_space(
    "set_temporary_address_space(temp_var_names: names, address_space: text)", set_temporary_address_space,
    "Puts temporaries into private, local or global memory.");
const Declaration declared_set_temporary_scope("set_temporary_scope(temp_var_names: names, address_space: text)",
                                               set_temporary_address_space,
                                               "Another name for set_temporary_address_space.");

void save_and_reload_temporaries(ir::Kernel& kernel, const Call& /*call*/) {
    kernel.saves_temporaries = true;
}

const Declaration declared_save_and_reload_temporaries(
    "save_and_reload_temporaries(entrypoint: none = None)", save_and_reload_temporaries,
    "Moves each temporary whose values cross a global barrier to global memory.");

void alias_temporaries(ir::Kernel& kernel, const Call& call) {
    const Names names = call.names("names");
    const std::string given = call.text("base_name_prefix");
    const std::string base_name_prefix = given.empty() ? AliasOptions().base_name_prefix : given;
    std::string storage = parse::checked_name(base_name_prefix);
    const auto is_taken = [&](const auto& entry) { return entry.second.temporary().storage == storage; };
    for (int number = 0; any_of(kernel.variables, is_taken); ++number) storage = cat("{}_{}", base_name_prefix, number);
    for (const auto& name : names.names) {
        ir::Variable& variable = temporary(kernel, name);
        if (variable.role == Role::Accumulator || kernel.bounding_scalars().contains(name) ||
            !variable.temporary().storage.empty())
            refuse({}, cat("'{}' cannot be aliased: it is so already, is an accumulator, or bounds a loop", name));
        variable.edit_temporary().storage = storage;
    }
    if (!call.flag("synchronize_for_exclusive_use")) return;
    std::vector<std::string> by_first_read;
    for (const auto& instruction : kernel.instructions)
        for (const auto& name : variables_read(instruction))
            if (kernel.variable(name).temporary().storage == storage) add_once(by_first_read, name);
    for (std::size_t i = 1; i < by_first_read.size(); ++i) order_users(kernel, by_first_read[i - 1], by_first_read[i]);
}

const Declaration declared_alias_temporaries(
    "alias_temporaries(names: names, base_name_prefix: text = 'temp_storage', "
    "synchronize_for_exclusive_use: flag = True)",
    alias_temporaries, "Lets temporaries share their storage.");

}  // namespace
}  // namespace polyc::transforms
