// add_prefetch and precompute. They differ only in what they stage: cells of an array, or values of a rule.

#include "parse/text/expression_parser.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/staging/staging.h"

namespace polyc::transforms {
namespace {

void check_axis_names(const Names& names, std::size_t axes, const std::string& owner) {
    if (names.names.size() > axes)
        refuse({}, cat("there are {} names for the {} axes of '{}'", names.names.size(), axes, owner));
}

/// Loopy has two names for some parameters.
std::string text_of_either(const Call& call, std::string_view name, std::string_view other_name) {
    return call.text(call.text(name).empty() ? other_name : name);
}

/// Of "f", or of uses such as ["f(i)", "f(i + 1)"], which must all be of one rule.
std::string rule_use(const Expr& value) {
    const std::vector<std::string> uses = to_texts(value);
    const auto rule = [](std::string_view use) { return trim(use.substr(0, use.find('('))); };
    if (uses.empty() || !all_of(uses, [&](const std::string& use) { return rule(use) == rule(uses[0]); }))
        refuse_value(value, "uses of one rule");
    return uses[0];
}

/// The iname, and the parts that splits have made of it.
void add_with_parts(const ir::Kernel& kernel, const std::string& iname, NameSet& inames) {
    if (!inames.insert(iname).second || !kernel.splits.contains(iname)) return;
    for (const auto& part : kernel.splits.at(iname).parts) add_with_parts(kernel, part, inames);
}

void add_prefetch(ir::Kernel& kernel, const Call& call) {
    const std::string array = call.text("var_name");
    const Names sweep = call.names("sweep_inames");
    const Names dim_arg_names = call.names("dim_arg_names");
    const Expr named = parse::parse_string(array, parse::parse_primary);
    const std::string name = variable_named(kernel, named->name);
    if ((named->op != Op::Variable && named->op != Op::Element) || !kernel.variables.contains(name))
        Refusal({}, cat("there is no array '{}'", array)).suggest(name, keys(kernel.variables)).raise();
    const ir::Variable& source = kernel.variable(name);
    if (source.role == ir::Variable::Role::Accumulator)
        refuse({}, cat("'{}' is a reduction's accumulator, and cannot be prefetched", name));
    std::vector<Expr> footprints;
    if (named->op == Op::Element) footprints.push_back(named);
    for (const auto& subscript : to_texts(call.value("footprint_subscripts")))
        footprints.push_back(parse::parse_string(cat("{}[{}]", name, subscript), parse::parse_primary));
    std::vector<Expr> widest;
    std::vector<NameSet> named_loops(footprints.empty() ? 0 : source.shape.size());
    for (const auto& footprint : footprints) {
        if (footprint->args.size() != source.shape.size())
            refuse({}, cat("'{}' has {} axes, not {}", name, source.shape.size(), footprint->args.size()));
        widest.resize(source.shape.size());
        for (std::size_t axis = 0; axis < widest.size(); ++axis) {
            const Expr& index = footprint->args[axis];
            for (const auto& iname : variables_in(index))
                if (!kernel.is_parameter(iname) && !kernel.splits.contains(iname) &&
                    !(kernel.unscheduled && kernel.unscheduled->inames.contains(iname)))
                    kernel.require_iname(iname);
            for (const auto& iname : variables_in(index)) add_with_parts(kernel, iname, named_loops[axis]);
            if (!widest[axis] || index->op == Op::Slice) widest[axis] = index;
        }
    }
    check_axis_names(dim_arg_names, source.shape.size(), name);
    StagingRequest request{.op = Op::Element,
                           .name = name,
                           .subscript = widest,
                           .named_loops = named_loops,
                           .sweep = sweep.names,
                           .outer = call.names_if_given("fetch_outer_inames"),
                           .axis_names = dim_arg_names.names,
                           .tile_name = call.text("temporary_name"),
                           .default_tile_name = name + "_fetch",
                           .instruction_id = text_of_either(call, "prefetch_insn_id", "rule_name"),
                           .default_instruction_id = name + "_fetch_rule",
                           .tag = call.text("default_tag"),
                           .space = text_of_either(call, "temporary_address_space", "temporary_scope"),
                           .takes_bounding_box = call.flag("fetch_bounding_box"),
                           .within = call.text("within")};
    for (std::size_t axis = 0; axis < source.shape.size(); ++axis)
        request.default_axis_names.push_back(cat("{}_dim_{}", name, axis_label(source, axis)));
    stage(kernel, std::move(request), call.where());
}

const Declaration declared_add_prefetch(
    "add_prefetch(var_name: text, sweep_inames: names = None, dim_arg_names: names = None, default_tag: tag = None, "
    "rule_name: text = None, temporary_name: text = None, temporary_address_space: text = None, "
    "temporary_scope: text = None, footprint_subscripts: texts = None, fetch_bounding_box: flag = False, "
    "fetch_outer_inames: names = None, prefetch_insn_id: text = None, within: text = None)",
    add_prefetch, "Copies the cells of an array that some loops read into a temporary, and reads them from there.");

void precompute(ir::Kernel& kernel, const Call& call) {
    const std::string use = rule_use(call.value("subst_use"));
    const Names sweep = call.names("sweep_inames");
    const Names precompute_inames = call.names("precompute_inames");
    const std::string dtype = call.text("dtype");
    // The footprint is always that of the uses, so the arguments of a use such as "f(i, j)" add nothing.
    const std::string rule = parse::parse_string(use, parse::parse_primary)->name;
    const auto type = parse_type(dtype);
    if (!type && !dtype.empty())
        Refusal({}, cat("there is no type '{}'", dtype)).suggest(dtype, all_type_names()).raise();
    if (!kernel.rules.contains(rule))
        Refusal({}, cat("there is no rule '{}'", use)).suggest(rule, keys(kernel.rules)).raise();
    check_axis_names(precompute_inames, kernel.rules.at(rule).parameters.size() + sweep.names.size(), rule);
    stage(kernel,
          {.op = Op::RuleUse,
           .name = rule,
           .sweep = sweep.names,
           .outer = call.names_if_given("precompute_outer_inames"),
           .axis_names = precompute_inames.names,
           .default_axis_names = kernel.rules.at(rule).parameters,
           .tile_name = call.text("temporary_name"),
           .default_tile_name = rule,
           .instruction_id = call.text("compute_insn_id"),
           .default_instruction_id = rule,
           .tag = call.text("default_tag"),
           .space = call.text("temporary_address_space"),
           .within = call.text("within"),
           .storage_axes = to_labels(call.value("storage_axes")).names,
           .axis_tags = to_dictionary(call.value("storage_axis_to_tag")),
           .type = type},
          call.where());
}

const Declaration declared_precompute(
    "precompute(subst_use: texts, sweep_inames: names = None, within: text = None, storage_axes: labels = None, "
    "temporary_name: text = None, precompute_inames: names = None, precompute_outer_inames: names = None, "
    "storage_axis_to_tag: tag_dictionary = None, default_tag: tag = None, dtype: text = None, "
    "fetch_bounding_box: flag = False, temporary_address_space: text = None, compute_insn_id: text = None)",
    precompute, "Stores the values of a rule that some loops use, and reads them from there.");

}  // namespace
}  // namespace polyc::transforms
