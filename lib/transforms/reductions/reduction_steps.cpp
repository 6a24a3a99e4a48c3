#include "transforms/reductions/reduction_steps.h"

#include "ir/affine_conversion.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;

}  // namespace

std::vector<std::string> reductions_in(const ir::Kernel& kernel, const Selection& selection) {
    std::vector<std::string> accumulators;
    for (const auto& finish : kernel.instructions)
        if (finish.kind == Kind::Finish && !finish.step().is_scan && finish.targets[0]->args.empty() &&
            selection.has(finish))
            accumulators.push_back(finish.targets[0]->name);
    return accumulators;
}

ReductionSteps steps_of(const ir::Kernel& kernel, const std::string& accumulator) {
    ReductionSteps steps;
    const auto& all = kernel.instructions;
    for (std::size_t i = 0; i < all.size(); ++i)
        if (all[i].writes(accumulator))
            (all[i].kind == Kind::Update ? steps.update : all[i].kind == Kind::Finish ? steps.finish : steps.start) = i;
    const Instruction& start = all[steps.start];
    if (all[steps.update].step().reduction != start.step().reduction)
        Refusal({}, cat("'{}' is rescaled as it goes, so it cannot be taken apart", accumulator))
            .note(start.where, "this is the sum")
            .raise();
    if (!is_inside(all[steps.update], start.inames) ||
        to_name_set(start.inames) != to_name_set(all[steps.finish].inames))
        Refusal({}, cat("the steps of the reduction '{}' are no longer in the same loops", accumulator))
            .note(start.where, "this is the reduction")
            .raise();
    for (const auto& iname : all[steps.update].inames)
        if (!start.has_iname(iname)) steps.loops.push_back(iname);
    return steps;
}

Expr with_spelt_versions(const Instruction& instruction, const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) {
        if (node->op != Op::Variable || node->name[0] != '@') return node;
        const std::size_t component = 2 * std::stoul(node->name.substr(1)) + 1;
        return component < instruction.stamp.time.size() ? instruction.stamp.time[component] : node;
    });
}

NameSet inputs_of(const Instruction& instruction, const Expr& expr) {
    NameSet names;
    rewrite(with_spelt_versions(instruction, inline_rules(expr)), [&](const Expr& node) {
        if (node->op == Op::Variable) names.insert(node->name);
        return node;
    });
    // With no stamp to say which iteration a version means, it may be any.
    if (any_of(names, [](const std::string& name) { return name[0] == '@'; }))
        names.merge(to_name_set(instruction.inames));
    return names;
}

Instruction step_within(const ir::Kernel& kernel, std::size_t model, const Inames& loops, Instruction::Kind kind) {
    const Instruction& whole = kernel.instructions[model];
    Instruction step{.kind = kind,
                     .inames = loops,
                     .tags = whole.tags,
                     .stamp = {.inames = whole.stamp.inames},
                     .where = whole.where,
                     .statement = whole.statement_id(),
                     .has_idle_inames = whole.has_idle_inames};
    if (step.is_step()) step.payload = ir::StepFacts{whole.step().reduction, whole.step().combiner};
    NameSet known = to_name_set(loops);
    const auto is_known = [&](const std::string& name) { return known.contains(name) || kernel.is_parameter(name); };
    for (const auto& bound : whole.bounds) {
        if (!all_of(inputs_of(whole, bound), is_known)) continue;
        known.insert(bound->name);
        step.bounds.push_back(with_spelt_versions(whole, bound));
        for (std::size_t i = 0; i < model; ++i)
            if (kernel.instructions[i].writes(bound->name)) step.depends_on.push_back(kernel.instructions[i].id);
    }
    step.domain = whole.domain.onto(is_known).simplified();
    for (const auto& component : whole.stamp.time) {
        if (!all_of(variables_in(component), is_known)) break;
        step.stamp.time.push_back(component);
    }
    return step;
}

void make_room_after(ir::Kernel& kernel, ir::Stamp stamp, std::int64_t count) {
    const std::size_t part = stamp.time.size() - 1;
    for (auto& instruction : kernel.instructions)
        if (auto& time = instruction.stamp.time; part < time.size() && time[part]->integer > stamp.time[part]->integer)
            time[part] = ir::integer(time[part]->integer + count);
}

Set comes_before(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    Set before = Set::empty();
    Set tied;
    for (std::size_t i = 0; i < a.size(); ++i) {
        before = before | (tied & may_be(make(Op::Less, {a[i], b[i]}), true));
        tied = tied & may_be(make(Op::Equal, {a[i], b[i]}), true);
    }
    return before;
}

std::vector<Expr> as_variables(const Inames& inames) {
    return mapped(inames, [](const auto& iname) { return ir::variable(iname); });
}

Set primed(const Set& set, const Inames& inames) {
    return set.renamed([&](const std::string& name) { return contains(inames, name) ? name + "'" : name; });
}

std::vector<Expr> primed(std::vector<Expr> exprs, const Inames& inames) {
    ir::Substitution copies;
    for (const auto& iname : inames) copies[iname] = ir::variable(iname + "'");
    for (auto& expr : exprs) expr = substitute(expr, copies);
    return exprs;
}

std::vector<Expr> add_cells_like(ir::Kernel& kernel, const std::vector<Expr>& models, const std::string& base,
                                 ir::Variable::Role role, const Inames& loops, const Inames& subscripts) {
    std::vector<Expr> cells;
    for (const auto& model : models) {
        const std::string name = add_temporary_like(kernel, model->name, base, role, model->where);
        ir::Variable& variable = kernel.variables.at(name);
        variable.space = ir::AddressSpace::Private;
        variable.shape.resize(subscripts.size());
        variable.is_array = !subscripts.empty();
        cells.push_back(with_version(ir::element(name, as_variables(subscripts), model->where), version_of(loops)));
    }
    return cells;
}

}  // namespace polyc::transforms
