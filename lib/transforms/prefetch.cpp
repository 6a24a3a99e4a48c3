// add_prefetch and precompute. They differ only in what they stage: cells of an array, or values of a rule.

#include "parse/text/expression_parser.h"
#include "support/scalar_types.h"
#include "transforms/edits.h"
#include "transforms/staging.h"

namespace polyc::transforms {
namespace {

using ir::Expr;
using ir::Op;

void check_axis_names(const Names& names, std::size_t axes, const std::string& owner) {
    if (names.names.size() > axes)
        refuse({}, cat("there are {} names for the {} axes of '{}'", names.names.size(), axes, owner));
}

}  // namespace

void add_prefetch(ir::Kernel& kernel, const std::string& array, const Names& sweep, const PrefetchOptions& options,
                  const Location& at) {
    const Expr named = parse::parse_string(array, parse::parse_primary);
    const std::string name = variable_named(kernel, named->name);
    if ((named->op != Op::Variable && named->op != Op::Element) || !kernel.variables.contains(name))
        Refusal({}, cat("there is no array '{}'", array)).suggest(name, keys(kernel.variables)).raise();
    const ir::Variable& source = kernel.variable(name);
    if (source.role == ir::Variable::Role::Accumulator)
        refuse({}, cat("'{}' is a reduction's accumulator, and cannot be prefetched", name));
    std::vector<Expr> footprints;
    if (named->op == Op::Element) footprints.push_back(named);
    for (const auto& subscript : options.footprint_subscripts)
        footprints.push_back(parse::parse_string(cat("{}[{}]", name, subscript), parse::parse_primary));
    std::vector<Expr> widest;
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
            if (!widest[axis] || index->op == Op::Slice) widest[axis] = index;
        }
    }
    check_axis_names(options.dim_arg_names, source.shape.size(), name);
    StagingRequest request{.op = Op::Element,
                           .name = name,
                           .subscript = widest,
                           .sweep = sweep.names,
                           .outer = options.fetch_outer_inames,
                           .axis_names = options.dim_arg_names.names,
                           .tile_name = options.temporary_name,
                           .default_tile_name = name + "_fetch",
                           .instruction_id = options.prefetch_insn_id,
                           .default_instruction_id = name + "_fetch_rule",
                           .tag = options.default_tag,
                           .space = options.temporary_address_space,
                           .takes_bounding_box = options.fetch_bounding_box,
                           .within = options.within};
    for (std::size_t axis = 0; axis < source.shape.size(); ++axis)
        request.default_axis_names.push_back(cat("{}_dim_{}", name, axis_label(source, axis)));
    stage(kernel, std::move(request), at);
}

void precompute(ir::Kernel& kernel, const std::string& use, const Names& sweep, const PrecomputeOptions& options,
                const Location& at) {
    // The footprint is always that of the uses, so the arguments of a use such as "f(i, j)" add nothing.
    const std::string rule = parse::parse_string(use, parse::parse_primary)->name;
    const auto type = parse_type(options.dtype);
    if (!type && !options.dtype.empty())
        Refusal({}, cat("there is no type '{}'", options.dtype)).suggest(options.dtype, all_type_names()).raise();
    if (!kernel.rules.contains(rule))
        Refusal({}, cat("there is no rule '{}'", use)).suggest(rule, keys(kernel.rules)).raise();
    check_axis_names(options.precompute_inames, kernel.rules.at(rule).parameters.size() + sweep.names.size(), rule);
    stage(kernel,
          {.op = Op::RuleUse,
           .name = rule,
           .sweep = sweep.names,
           .outer = options.precompute_outer_inames,
           .axis_names = options.precompute_inames.names,
           .default_axis_names = kernel.rules.at(rule).parameters,
           .tile_name = options.temporary_name,
           .default_tile_name = rule,
           .instruction_id = options.compute_insn_id,
           .default_instruction_id = rule,
           .tag = options.default_tag,
           .space = options.temporary_address_space,
           .within = options.within,
           .storage_axes = options.storage_axes.names,
           .axis_tags = options.storage_axis_to_tag,
           .type = type},
          at);
}

}  // namespace polyc::transforms
