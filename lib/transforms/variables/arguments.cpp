// What a call passes.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/origins.h"
#include "parse/text/expression_parser.h"
#include "schedule/instances.h"
#include "support/limits.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

ir::Variable& argument(ir::Kernel& kernel, const std::string& name) {
    if (!contains(kernel.arguments, name))
        Refusal({}, cat("there is no argument '{}'", name)).suggest(name, kernel.arguments).raise();
    return kernel.variables.at(name);
}

void rename_variable(ir::Kernel& kernel, const std::string& old_name, const std::string& name) {
    const auto renamed_text = [&](const std::string& other) { return other == old_name ? name : other; };
    const auto renamed = [&](const Expr& expr) {
        return !expr ? expr : rewrite(expr, [&](const Expr& node) {
            if (node->name != old_name || (node->op != Op::Variable && node->op != Op::Element && node->op != Op::Cast))
                return node;
            return with(node, &ir::Node::name, name);
        });
    };
    auto entry = kernel.variables.extract(old_name);
    entry.key() = entry.mapped().name = name;
    kernel.variables.insert(std::move(entry));
    for (auto* list : {&kernel.arguments, &kernel.ordered_arguments})
        for (auto& other : *list) other = renamed_text(other);
    for (auto& [other, variable] : kernel.variables) {
        variable.rewrite_sizes(renamed);
        variable.type_source = renamed_text(variable.type_source);
        if (!variable.argument().may_alias.empty())
            variable.edit_argument().may_alias = mapped(variable.argument().may_alias, renamed_text);
        if (!variable.temporary().chunk_length) continue;
        ir::TemporaryFacts& chunk = variable.edit_temporary();
        for (auto* expr : {&chunk.chunk_origin, &chunk.chunk_length}) *expr = renamed(*expr);
    }
    for (auto& instruction : kernel.instructions) {
        instruction.rewrite(renamed);
        instruction.domain = instruction.domain.renamed(renamed_text);
    }
    for (auto* list : {&kernel.assumptions, &kernel.hazards}) {
        for (auto& assumption : *list) {
            if (!assumption.holds.involves(old_name)) continue;
            assumption.holds = assumption.holds.renamed(renamed_text);
            assumption.condition = renamed(assumption.condition);
            if (list == &kernel.assumptions) assumption.text = ir::to_string(assumption.holds);
        }
    }
    kernel.hardware.rename_array(old_name, name);
}

void require_free_name(const ir::Kernel& kernel, const std::string& name) {
    if (name.empty()) refuse({}, "a name cannot be empty");
    new_name(kernel, name, "");
    if (kernel.unscheduled) new_name(*kernel.unscheduled, name, "");
}

void require_can_vary(ir::Kernel& kernel, const std::string& name) {
    const ir::Variable& variable = require_variable(kernel, name);
    const bool is_in_domain =
        any_of(kernel.instructions, [&](const Instruction& one) { return one.domain.involves(name); });
    if (variable.argument().is_size || is_in_domain || variable.argument().fixed_value ||
        variable.argument().has_batch_axes || variable.role == Role::Table)
        refuse({}, cat("'{}' cannot vary: it is a size, a constant, or batched already", name));
    if (variable.argument().has_declared_strides) refuse({}, cat("'{}' cannot vary: its strides are declared", name));
}

void add_batch_loop(ir::Kernel& kernel, const std::string& iname, const Expr& count, const NameSet& varying,
                    bool is_sequential) {
    const Expr batch = ir::variable(iname);
    NameSet grown;
    NameSet indices;  // Those of them that were integer parameters.
    for (auto& [name, variable] : kernel.variables) {
        // Other temporaries get their copies when their storage is planned.
        const bool is_shared = variable.space == ir::AddressSpace::Local || variable.space == ir::AddressSpace::Global;
        if (variable.is_temporary() ? !is_shared || is_sequential : !varying.contains(name)) continue;
        grown.insert(name);
        variable.shape = inserted(variable.shape, 0, count);
        if (!variable.axes.empty()) variable.axes = inserted(variable.axes, 0, {.name = "ibatch"});
        variable.is_array = true;
        if (!variable.is_temporary() && std::exchange(variable.edit_argument().is_index, false)) indices.insert(name);
    }
    for (const auto& name : kernel.arguments) {
        ir::Variable& variable = kernel.variables.at(name);
        // A tensor that all batches share is written by one before the next reads it.
        std::erase_if(variable.edit_argument().may_alias,
                      [&](const std::string& input) { return !grown.contains(name) || !grown.contains(input); });
        if (!grown.contains(name)) variable.edit_argument().is_promised_distinct = false;
    }
    const auto batched = [&](const Expr& node) {
        if (node->op == Op::Variable && node->name[0] == '@')
            return schedule::stamp_iname(std::stoul(node->name.substr(1)) + 1);
        if (node->op == Op::Variable && grown.contains(node->name))
            return as_data(kernel.variable(node->name),
                           with_origin(ir::element(node->name, {batch}, node->where), node->origin));
        if (node->op != Op::Element) return node;
        const Expr cell = grown.contains(node->name) ? with_args(node, inserted(node->args, 0, batch)) : node;
        // An argument that its rule does not use is no read, and has no version.
        if (kernel.variable(node->name).is_temporary())
            return node->version.empty() ? cell : with_version(cell, inserted(node->version, 1, batch));
        // A promise about one batch says nothing of an array that all of them share.
        return grown.contains(node->name) ? cell : with_version(cell, {});
    };
    const Set batches = may_be(is_within(batch, count), true);
    for (auto& instruction : kernel.instructions) {
        ir::check_loop_count(instruction.inames.size() + 1);
        instruction.rewrite_nodes(batched);
        if (!indices.empty())
            keep_exact(instruction, [&](const Expr& cell) {
                return indices.contains(cell->name) ? ir::variable(cell->name) : nullptr;
            });
        instruction.inames = inserted(instruction.inames, 0, iname);
        instruction.domain = instruction.domain & batches;
        if (instruction.stamp.empty()) continue;
        instruction.stamp.time.insert(instruction.stamp.time.begin(), {ir::integer(0), batch});
        instruction.stamp.inames = inserted(instruction.stamp.inames, 0, iname);
    }
}

void rename_argument(ir::Kernel& kernel, const Call& call) {
    const std::string old_name = call.text("old_name");
    const std::string name = call.text("new_name");
    argument(kernel, old_name);
    if (name == old_name) return;
    require_free_name(kernel, name);
    change_meaning(kernel, [&](ir::Kernel& any) { rename_variable(any, old_name, name); });
}

const Declaration declared_rename_argument(
    "rename_argument(old_name: text, new_name: text, unused existing_ok: flag = False)", rename_argument,
    "Renames an argument.", {.changes_signature = true});

void set_argument_order(ir::Kernel& kernel, const Call& call) {
    const Names names = call.names("arg_names");
    auto ordered = mapped(names.names, [&](const auto& name) { return argument(kernel, name).name; });
    if (to_name_set(ordered).size() < ordered.size()) refuse({}, "an argument is listed twice");
    for (const auto& name : kernel.arguments) add_once(ordered, name);
    kernel.arguments = ordered;
    // A call keeps to this order for as many arguments as were declared.
    ordered.resize(std::min(ordered.size(), kernel.ordered_arguments.size()));
    kernel.ordered_arguments = std::move(ordered);
}

const Declaration declared_set_argument_order("set_argument_order(arg_names: names)", set_argument_order,
                                              "Orders the parameters of the generated function.");

void to_batched(ir::Kernel& kernel, const Call& call) {
    const std::string count_text = to_formula(call.value("nbatches"));
    const Names varying = call.names("batch_varying_args");
    const std::string batch_iname_prefix = call.text("batch_iname_prefix");
    const bool sequential = call.flag("sequential");
    const Expr count = parse::parse_string(count_text, parse::parse_primary);
    if (count->op != Op::Variable && (count->op != Op::Integer || count->type))
        refuse({}, cat("nbatches is a number or a name, not '{}'", count_text));
    const bool is_new = count->op == Op::Variable && !kernel.is_parameter(count->name);
    if (is_new) require_free_name(kernel, count->name);
    if (!parse::is_identifier(batch_iname_prefix) || batch_iname_prefix == count->name)
        refuse({}, cat("'{}' cannot be the name of the new loop", batch_iname_prefix));
    const std::string iname = kernel.fresh_name(batch_iname_prefix);
    require_free_name(kernel, iname);
    for (const auto& name : varying.names) {
        require_can_vary(kernel, name);
        if (name == count->name) refuse({}, cat("'{}' cannot both count the batches and vary", name));
    }
    change_meaning(kernel, [&](ir::Kernel& any) {
        if (is_new) {
            any.variables[count->name] = {
                .name = count->name, .where = call.where(), .payload = ir::ArgumentFacts{.is_index = true}};
            any.arguments.insert(any.arguments.begin(), count->name);
            if (!any.ordered_arguments.empty()) any.ordered_arguments = inserted(any.ordered_arguments, 0, count->name);
        }
        if (count->op == Op::Variable) any.variables.at(count->name).edit_argument().is_size = true;
        any.inames[iname] = {.where = call.where()};
        add_batch_loop(any, iname, count->op == Op::Variable ? ir::variable(count->name) : ir::integer(count->integer),
                       to_name_set(varying.names), sequential);
    });
    if (sequential) tag_iname(kernel, iname, "for", call.where());
}

const Declaration declared_to_batched(
    "to_batched(nbatches: formula, batch_varying_args: names, batch_iname_prefix: text = 'ibatch', "
    "sequential: flag = False)",
    to_batched, "Runs the kernel once for each batch, and gives the listed arguments an axis for that.",
    {.changes_signature = true});

}  // namespace
}  // namespace polyc::transforms
