// Where arrays live, how they are laid out, and what a call passes.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/index_math.h"
#include "ir/types/origins.h"
#include "parse/text/expression_parser.h"
#include "schedule/instances.h"
#include "support/limits.h"
#include "transforms/edits.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Instruction;
using ir::Op;
using Role = ir::Variable::Role;

ir::Variable& temporary(ir::Kernel& kernel, const std::string& name) {
    ir::Variable& variable = require_variable(kernel, name);
    if (!variable.is_temporary()) refuse({}, cat("'{}' is not a temporary", name));
    return variable;
}

ir::Variable& argument(ir::Kernel& kernel, const std::string& name) {
    if (!contains(kernel.arguments, name))
        Refusal({}, cat("there is no argument '{}'", name)).suggest(name, kernel.arguments).raise();
    return kernel.variables.at(name);
}

/// With a wish for each of its axes.
ir::Variable& array_to_lay_out(ir::Kernel& kernel, const std::string& name) {
    ir::Variable& array = require_variable(kernel, name);
    array.axes.resize(array.shape.size());
    return array;
}

std::size_t axis_number(const ir::Variable& array, std::int64_t axis) {
    if (axis < 0 || axis >= std::ssize(array.shape))
        refuse({}, cat("'{}' has {} axes, so it has no axis {}", array.name, array.shape.size(), axis));
    return static_cast<std::size_t>(axis);
}

void require_one_for_each_axis(const ir::Variable& array, const Names& names) {
    if (names.names.size() != array.shape.size())
        refuse({}, cat("'{}' has {} axes, not {}", array.name, array.shape.size(), names.names.size()));
}

bool bounds_a_loop(const ir::Kernel& kernel, const std::string& name) {
    return any_of(kernel.instructions, [&](const Instruction& instruction) {
        return any_of(instruction.bounds, [&](const Expr& bound) { return bound->name == name; });
    });
}

/// Accumulators get their copies by themselves, and a loop's bound has to stay a scalar.
std::vector<std::string> temporaries_to_privatize(ir::Kernel& kernel, const PrivatizeOptions& options) {
    std::vector<std::string> names = options.only_var_names.names;
    for (auto& name : names) name = temporary(kernel, name).name;
    if (names.empty()) names = keys(kernel.variables);
    std::erase_if(names, [&](const std::string& name) {
        const ir::Variable& variable = kernel.variable(name);
        return !variable.is_temporary() || variable.role == Role::Accumulator || bounds_a_loop(kernel, name);
    });
    return names;
}

void rewrite_all_cells(ir::Kernel& kernel, const std::string& name, const std::function<Expr(const Expr&)>& rewriter) {
    for (auto& instruction : kernel.instructions) rewrite_cells(instruction, name, rewriter);
}

template <class Item>
std::vector<Item> inserted(std::vector<Item> items, std::size_t position, const Item& item) {
    items.insert(items.begin() + static_cast<int>(position), item);
    return items;
}

template <class Item>
std::vector<Item> erased(std::vector<Item> items, std::size_t position) {
    if (position < items.size()) items.erase(items.begin() + static_cast<int>(position));
    return items;
}

/// Where an axis with this tag goes, with 0 innermost.
int level_of(const std::string& tag, int axis, int rank) {
    const std::string_view text = tag;
    if (tag == "c" || tag == "C" || tag == "stride:auto") return rank - 1 - axis;
    if (tag == "f" || tag == "F") return axis;
    if (tag == "vec") return -1;
    if (tag == "sep") return rank;
    for (int level = 0; level < rank; ++level)
        if (text == cat("N{}", level) || text.starts_with(cat("N{}:", level))) return level;
    Refusal({}, cat("there is no axis tag '{}'", tag))
        .help(cat("the tags are c, f, N0 to N{}, vec, sep and stride:auto", rank - 1))
        .raise();
}

void split_axis(ir::Kernel& kernel, const std::string& name, std::size_t axis, std::int64_t count, bool is_c_order) {
    ir::Variable& array = array_to_lay_out(kernel, name);
    const Expr step = ir::integer(count);
    const std::size_t outer = is_c_order ? axis : axis + 1;
    const auto part = [&](Op op, const Expr& index) {
        const Expr value = make(op, {index, step}, index->where);
        return is_index(value) ? simplify(value) : value;
    };
    const Expr extent = std::exchange(array.shape[axis], step);
    array.shape =
        inserted(array.shape, outer, extent ? part(Op::FloorDivide, extent + ir::integer(count - 1)) : nullptr);
    ir::Variable::Axis whole = array.axes[axis];
    if (!whole.name.empty()) {
        array.axes[axis].name += "_inner";
        whole.name += "_outer";
    }
    array.axes = inserted(array.axes, outer, whole);
    rewrite_all_cells(kernel, name, [&](const Expr& cell) {
        std::vector<Expr> indices = cell->args;
        indices[axis] = part(Op::Modulo, cell->args[axis]);
        return with_args(cell, inserted(indices, outer, part(Op::FloorDivide, cell->args[axis])));
    });
}

/// Makes the users of `later` wait for those of `earlier`, where dependencies allow.
void order_users(ir::Kernel& kernel, const std::string& earlier, const std::string& later) {
    std::vector<std::size_t> firsts;
    std::vector<std::size_t> seconds;
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        if (touches(kernel.instructions[i], earlier)) firsts.push_back(i);
        if (kernel.instructions[i].writes(later)) seconds.push_back(i);
    }
    const ir::DependencyGraph graph(kernel.instructions);
    for (const std::size_t second : seconds)
        if (any_of(firsts, [&](std::size_t first) { return first == second || graph.waits_for(first, second); }))
            return;
    for (const std::size_t second : seconds)
        for (const std::size_t first : firsts)
            add_once(kernel.instructions[second].depends_on, kernel.instructions[first].id);
    sort_instructions(kernel);
}

void rename_variable(ir::Kernel& kernel, const std::string& old_name, const std::string& name) {
    const auto renamed_text = [&](const std::string& other) { return other == old_name ? name : other; };
    const auto renamed = [&](const Expr& expr) {
        return !expr ? expr : rewrite(expr, [&](const Expr& node) {
            if (node->name != old_name || (node->op != Op::Variable && node->op != Op::Element && node->op != Op::Cast))
                return node;
            ir::Node copy = *node;
            copy.name = name;
            return make(std::move(copy));
        });
    };
    auto entry = kernel.variables.extract(old_name);
    entry.key() = entry.mapped().name = name;
    kernel.variables.insert(std::move(entry));
    for (auto& other : kernel.arguments) other = renamed_text(other);
    for (auto& [other, variable] : kernel.variables) {
        for (auto& extent : variable.shape) extent = renamed(extent);
        for (auto* expr : {&variable.chunk_origin, &variable.chunk_length}) *expr = renamed(*expr);
        for (auto* text : {&variable.may_alias, &variable.type_source}) *text = renamed_text(*text);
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
    if (kernel.cache_prefetch.arrays.erase(old_name) > 0) kernel.cache_prefetch.arrays.insert(name);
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
    if (variable.is_size || is_in_domain || variable.fixed_value || variable.has_batch_axes ||
        variable.role == Role::Table)
        refuse({}, cat("'{}' cannot vary: it is a size, a constant, or batched already", name));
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
        if (std::exchange(variable.is_index, false)) indices.insert(name);
    }
    for (auto& [name, variable] : kernel.variables) {
        // A tensor that all batches share is written by one before the next reads it.
        if (!grown.contains(name) || !grown.contains(variable.may_alias)) variable.may_alias.clear();
        variable.is_promised_distinct = variable.is_promised_distinct && grown.contains(name);
    }
    const auto batched = [&](const Expr& node) {
        if (node->op == Op::Variable && node->name[0] == '@')
            return schedule::stamp_iname(std::stoul(node->name.substr(1)) + 1);
        if (node->op == Op::Variable && grown.contains(node->name))
            return as_data(kernel.variable(node->name),
                           with_origin(ir::element(node->name, {batch}, node->where), node->origin));
        if (node->op != Op::Element) return node;
        const Expr cell = grown.contains(node->name) ? with_args(node, inserted(node->args, 0, batch)) : node;
        if (kernel.variable(node->name).is_temporary()) return with_version(cell, inserted(node->version, 1, batch));
        // A promise about one batch says nothing of an array that all of them share.
        return grown.contains(node->name) ? cell : with_version(cell, {});
    };
    const Set batches =
        may_be(ir::conjunction({make(Op::LessEqual, {ir::integer(0), batch}), make(Op::Less, {batch, count})}), true);
    for (auto& instruction : kernel.instructions) {
        if (instruction.inames.size() >= limits::loops_around_an_instruction)
            refuse({}, cat("an instruction may be in at most {} loops", limits::loops_around_an_instruction));
        instruction.rewrite([&](const Expr& expr) { return rewrite(expr, batched); });
        if (!indices.empty())
            keep_exact(instruction, [&](const Expr& cell) {
                return indices.contains(cell->name) ? ir::variable(cell->name) : nullptr;
            });
        instruction.inames = inserted(instruction.inames, 0, iname);
        instruction.domain = instruction.domain & batches;
        if (instruction.stamp.empty()) continue;
        instruction.stamp.insert(instruction.stamp.begin(), {ir::integer(0), batch});
        instruction.source_inames = inserted(instruction.source_inames, 0, iname);
    }
}

}  // namespace

void privatize_temporaries_with_inames(ir::Kernel& kernel, const Names& inames, const PrivatizeOptions& options) {
    require_inames(kernel, inames);
    for (const auto& name : temporaries_to_privatize(kernel, options)) {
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
            ++variable.copy_axes;
            rewrite_all_cells(kernel, name, [&](const Expr& cell) {
                return with_args(cell, inserted(cell->args, cell->args.size(), ir::variable(iname)));
            });
        }
    }
}

void unprivatize_temporaries_with_inames(ir::Kernel& kernel, const Names& inames, const PrivatizeOptions& options) {
    require_inames(kernel, inames);
    for (const auto& name : temporaries_to_privatize(kernel, options)) {
        ir::Variable& variable = kernel.variables.at(name);
        for (std::size_t axis = variable.shape.size(); axis-- > 0;) {
            const std::vector<ir::Access> accesses = accesses_by_variable(kernel)[name];
            const auto is_listed = [&](const ir::Access& access) {
                const Expr& index = access.expr->args[axis];
                return index->op == Op::Variable && contains(inames.names, index->name);
            };
            if (accesses.empty() || !all_of(accesses, is_listed)) continue;
            const bool is_copy = axis + variable.copy_axes >= variable.shape.size();
            // The subscript still tells values apart, so the check sees any that would share a cell too soon.
            rewrite_all_cells(kernel, name, [&](const Expr& cell) {
                const auto& version = cell->version;
                return with_version(with_args(cell, erased(cell->args, axis)),
                                    is_copy ? version : inserted(version, version.size(), cell->args[axis]));
            });
            variable.shape = erased(variable.shape, axis);
            variable.axes = erased(variable.axes, axis);
            variable.copy_axes -= is_copy ? 1 : 0;
        }
    }
}

void set_temporary_address_space(ir::Kernel& kernel, const Names& names, const std::string& space) {
    for (const auto& name : names.names) {
        ir::Variable& variable = temporary(kernel, name);
        if (variable.role == Role::Accumulator && address_space(space) != ir::AddressSpace::Private)
            refuse({}, cat("'{}' is a reduction's accumulator, which is always private", name));
        variable.space = address_space(space);
    }
}

void save_and_reload_temporaries(ir::Kernel& kernel) {
    kernel.saves_temporaries = true;
}

void alias_temporaries(ir::Kernel& kernel, const Names& names, const AliasOptions& options) {
    if (!parse::is_identifier(options.base_name_prefix))
        refuse({}, cat("'{}' cannot be a name", options.base_name_prefix));
    std::string storage = options.base_name_prefix;
    const auto is_taken = [&](const auto& entry) { return entry.second.storage == storage; };
    for (int number = 0; any_of(kernel.variables, is_taken); ++number)
        storage = cat("{}_{}", options.base_name_prefix, number);
    for (const auto& name : names.names) {
        ir::Variable& variable = temporary(kernel, name);
        if (variable.role == Role::Accumulator || bounds_a_loop(kernel, name) || !variable.storage.empty())
            refuse({}, cat("'{}' cannot be aliased: it is so already, is an accumulator, or bounds a loop", name));
        variable.storage = storage;
    }
    if (!options.synchronize_for_exclusive_use) return;
    std::vector<std::string> by_first_read;
    for (const auto& instruction : kernel.instructions)
        for (const auto& name : variables_read(instruction))
            if (kernel.variable(name).storage == storage) add_once(by_first_read, name);
    for (std::size_t i = 1; i < by_first_read.size(); ++i) order_users(kernel, by_first_read[i - 1], by_first_read[i]);
}

void tag_array_axes(ir::Kernel& kernel, const Names& arrays, const Names& tags) {
    for (const auto& name : arrays.names) {
        ir::Variable& array = array_to_lay_out(kernel, name);
        require_one_for_each_axis(array, tags);
        const int rank = static_cast<int>(array.shape.size());
        for (int axis = 0; axis < rank; ++axis) array.axes[axis].level = level_of(tags.names[axis], axis, rank);
        array.is_strided = array.is_strided || (array.role == Role::Argument && rank > 0);
    }
}

void set_array_axis_names(ir::Kernel& kernel, const Names& arrays, const Names& names) {
    for (const auto& name : arrays.names) {
        ir::Variable& array = array_to_lay_out(kernel, name);
        require_one_for_each_axis(array, names);
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            if (!parse::is_identifier(names.names[axis])) refuse({}, cat("'{}' cannot be a name", names.names[axis]));
            array.axes[axis].name = names.names[axis];
        }
    }
}

void add_padding(ir::Kernel& kernel, const std::string& name, std::int64_t axis, std::int64_t align_bytes) {
    if (align_bytes < 1 || align_bytes > 1 << 20)
        refuse({}, cat("align_bytes must be from 1 to 2**20, not {}", align_bytes));
    ir::Variable& array = array_to_lay_out(kernel, name);
    array.axes[axis_number(array, axis)].align_bytes = align_bytes;
    array.is_strided = array.is_strided || array.role == Role::Argument;
}

void split_array_axis(ir::Kernel& kernel, const Names& arrays, std::int64_t axis, std::int64_t count,
                      const SplitArrayOptions& options) {
    if (count < 1 || count > 1 << 30) refuse({}, cat("the count must be from 1 to 2**30, not {}", count));
    if (options.order != "C" && options.order != "F")
        refuse({}, cat(R"(the order is "C" or "F", not '{}')", options.order));
    for (const auto& given : arrays.names) {
        const ir::Variable& array = require_variable(kernel, given);
        const std::string& name = array.name;
        const std::size_t number = axis_number(array, axis);
        const auto is_alias = [&](const auto& entry) { return entry.second.may_alias == name; };
        if (array.role == Role::Table || array.has_batch_axes || !array.may_alias.empty() ||
            any_of(kernel.variables, is_alias) || number + array.copy_axes >= array.shape.size() ||
            array.shape.size() >= limits::list_length)
            refuse({}, cat("this axis of '{}' cannot be split: the array is a table, batched, aliased or privatized",
                           name));
        if (count == 1) continue;
        const auto split = [&](ir::Kernel& any) { split_axis(any, name, number, count, options.order == "C"); };
        if (array.is_temporary()) {
            split(kernel);
        } else {
            change_meaning(kernel, split);
        }
    }
}

void rename_argument(ir::Kernel& kernel, const std::string& old_name, const std::string& name) {
    argument(kernel, old_name);
    if (name == old_name) return;
    require_free_name(kernel, name);
    change_meaning(kernel, [&](ir::Kernel& any) { rename_variable(any, old_name, name); });
}

void set_argument_order(ir::Kernel& kernel, const Names& names) {
    std::vector<std::string> ordered;
    for (const auto& name : names.names) ordered.push_back(argument(kernel, name).name);
    if (to_name_set(ordered).size() < ordered.size()) refuse({}, "an argument is listed twice");
    for (const auto& name : kernel.arguments) add_once(ordered, name);
    kernel.arguments = std::move(ordered);
}

void to_batched(ir::Kernel& kernel, const std::string& count_text, const Names& varying, const BatchOptions& options,
                const Location& at) {
    const Expr count = parse::parse_string(count_text, parse::parse_primary);
    if (count->op != Op::Variable && (count->op != Op::Integer || count->type))
        refuse({}, cat("nbatches is a number or a name, not '{}'", count_text));
    const bool is_new = count->op == Op::Variable && !kernel.is_parameter(count->name);
    if (is_new) require_free_name(kernel, count->name);
    if (!parse::is_identifier(options.batch_iname_prefix) || options.batch_iname_prefix == count->name)
        refuse({}, cat("'{}' cannot be the name of the new loop", options.batch_iname_prefix));
    const std::string iname = kernel.fresh_name(options.batch_iname_prefix);
    require_free_name(kernel, iname);
    for (const auto& name : varying.names) {
        require_can_vary(kernel, name);
        if (name == count->name) refuse({}, cat("'{}' cannot both count the batches and vary", name));
    }
    change_meaning(kernel, [&](ir::Kernel& any) {
        if (is_new) {
            any.variables[count->name] = {.name = count->name, .is_index = true, .where = at};
            any.arguments.insert(any.arguments.begin(), count->name);
        }
        if (count->op == Op::Variable) any.variables.at(count->name).is_size = true;
        any.inames[iname] = {.where = at};
        add_batch_loop(any, iname, count->op == Op::Variable ? ir::variable(count->name) : ir::integer(count->integer),
                       to_name_set(varying.names), options.sequential);
    });
    if (options.sequential) tag_inames(kernel, {{iname, "for"}}, at);
}

}  // namespace polyc::transforms
