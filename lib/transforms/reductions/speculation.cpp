// speculate_reductions: in `sum(k, ...) if c else x`, the sum only has terms where `c` holds. Tiles of sums need all of
// them to have the same terms. More terms are more than the check can follow, so this proves them harmless itself.

#include "transforms/reductions/speculation.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "parse/reductions.h"
#include "transforms/calls.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

/// Adds to `reader` the conditions under which a value reads an accumulator, and returns how often it does.
int add_conditions_of_read(Instruction& reader, const Expr& value, const std::string& accumulator) {
    int reads = value->op == Op::Element && value->name == accumulator ? 1 : 0;
    for (std::size_t i = 0; i < value->args.size(); ++i) {
        const int inside = add_conditions_of_read(reader, value->args[i], accumulator);
        if (const Expr condition = condition_for(value, value->args, i); condition && inside > 0)
            parse::add_condition(reader, condition);
        reads += inside;
    }
    return reads;
}

/// The one reader of a reduction, with all conditions under which it takes the result.
std::optional<Instruction> use_of(const ir::Kernel& kernel, const std::string& accumulator) {
    const auto readers = filtered(kernel.instructions, [&](const Instruction& one) {
        return !one.writes(accumulator) && variables_read(one).contains(accumulator);
    });
    if (readers.size() != 1 || readers[0].values.size() != 1) return std::nullopt;
    Instruction use = readers[0];
    std::vector<Expr> elsewhere = use.predicates;
    append(elsewhere, use.targets);
    if (ir::variables_read({.values = elsewhere}).contains(accumulator) ||
        add_conditions_of_read(use, inline_rules(readers[0].values[0]), accumulator) != 1)
        return std::nullopt;
    return use;
}

/// The domain that the Update can have, with no predicates. Nothing unless that is harmless, and changes something.
std::optional<Set> domain_in_any_case(const ir::Kernel& kernel, const std::string& accumulator) {
    const auto is_step = [&](const Instruction& one) { return one.writes(accumulator); };
    if (std::ranges::count_if(kernel.instructions, is_step) != 3) return std::nullopt;
    const ReductionSteps steps = steps_of(kernel, accumulator);
    const Instruction& start = kernel.instructions[steps.start];
    const Instruction& update = kernel.instructions[steps.update];
    const auto use = use_of(kernel, accumulator);
    if (!use || use->statement_id() != update.statement_id() || to_name_set(use->inames) != to_name_set(start.inames) ||
        update.targets.size() != 1 || update.step().combiner || update.bounds.size() != start.bounds.size() ||
        !start.predicates.empty() || !kernel.instructions[steps.finish].predicates.empty())
        return std::nullopt;
    // Versions differ from one instruction to the next.
    const auto is_tested_by_use = [&](const Expr& predicate) {
        return any_of(use->predicates, [&](const Expr& other) {
            return to_string(inline_rules(predicate)) == to_string(inline_rules(other));
        });
    };
    const Set used = use->domain & kernel.context();
    if (!all_of(update.predicates, is_tested_by_use) ||
        (update.predicates.empty() && (start.domain & kernel.context()).implies(used)))
        return std::nullopt;
    // All sums get the same terms. Were they ragged, the tensor cores would give a kept sum 0 times the cells that only
    // a discarded one reads, and those may hold NaN.
    const Set terms = update.domain.without(to_name_set(start.inames));
    const Set domain = (terms.given(used) & start.domain).simplified();
    const Set points = domain & kernel.context();
    if ((update.domain & used).is_empty() || !(domain & used).implies(update.domain) ||
        !(update.domain & used).implies(domain) || (update.predicates.empty() && points.implies(update.domain)) ||
        !is_harmless(kernel, inline_rules(update.values[0]), points))
        return std::nullopt;
    return domain;
}

void speculate_reductions(ir::Kernel& kernel, const Call& call) {
    const std::string iname = call.text("iname");
    kernel.require_iname(iname);
    bool has_changed = false;
    for (const auto& name : reductions_in(kernel, Selection(kernel, call.text("within")))) {
        const auto domain = domain_in_any_case(kernel, name);
        if (!domain || !contains(steps_of(kernel, name).loops, iname)) continue;
        Instruction& update = kernel.instructions[steps_of(kernel, name).update];
        update.domain = *domain;
        update.predicates.clear();
        has_changed = true;
    }
    if (!has_changed)
        Refusal({}, cat("no reduction over '{}' stands under a condition that it could do without", iname))
            .help(
                "all its sums must have the same terms, which read only inputs, at affine subscripts that are in "
                "bounds without the condition")
            .raise();
}

const Declaration declared_speculate_reductions(
    "speculate_reductions(iname: text, within: text = None)", speculate_reductions,
    "Computes the reductions over an iname even where a condition discards their results.");

}  // namespace

bool may_fault(const Expr& node) {
    if (node->op == Op::Element) return !all_of(node->args, ir::is_affine);
    if (node->op == Op::Call) return node->name.starts_with(ir::user_function);
    return (node->op == Op::FloorDivide || node->op == Op::Modulo) && !ir::is_affine(node);
}

bool is_harmless(const ir::Kernel& kernel, const Expr& value, const Set& points) {
    const NameSet written = kernel.written_variables();
    return !has_node(value, [&](const Expr& node) {
        if (may_fault(node)) return true;
        if (node->op != Op::Element) return false;
        const std::vector<Expr>& shape = kernel.variable(node->name).shape;
        bool is_inside = !written.contains(node->name) && shape.size() == node->args.size();
        for (std::size_t axis = 0; is_inside && axis < shape.size(); ++axis)
            is_inside = shape[axis] && ir::is_affine(shape[axis]) &&
                        points.implies(may_be(is_within(node->args[axis], shape[axis]), true));
        return !is_inside;
    });
}

bool can_speculate(const ir::Kernel& kernel, const std::string& accumulator) {
    return domain_in_any_case(kernel, accumulator).has_value();
}

}  // namespace polyc::transforms
