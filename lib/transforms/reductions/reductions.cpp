// Splitting reductions, and realize_reduction.

#include "parse/reductions.h"
#include "domain/budget.h"
#include "ir/types/combiners.h"
#include "transforms/calls.h"
#include "transforms/loops/loops.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;

/// Unless a reduction commutes, each of its parts must hold consecutive values.
void require_consecutive_parts(const ir::Kernel& kernel, const ReductionSteps& steps, const Inames& outer) {
    const Instruction& update = kernel.instructions[steps.update];
    if (is_commutative(update)) return;
    Inames varying = steps.loops;
    for (const auto& bound : update.bounds)
        if (any_of(inputs_of(update, bound), [&](const auto& name) { return contains(steps.loops, name); }))
            varying.push_back(bound->name);
    const Set swapped = update.domain & primed(update.domain, varying) & kernel.context() &
                        comes_before(as_variables(outer), primed(as_variables(outer), varying)) &
                        comes_before(primed(update.turn, varying), update.turn);
    if (!swapped.is_empty())
        Refusal({},
                cat("reducing over {} last would change the order of '{}'", join(outer), update.step().combiner->name))
            .note(update.where, "this is the reduction")
            .help("put the outer loops outside, or declare the reduction commutative if it is")
            .raise();
}

void split_reductions(ir::Kernel& kernel, const Call& call, bool puts_them_inside) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    if (inames.names.empty()) refuse({}, "there is no iname to split the reduction by");
    bool has_match = false;
    for (const auto& accumulator : reductions_in(kernel, Selection(kernel, call.text("within")))) {
        AnalysisBudget::check();
        const ReductionSteps steps = steps_of(kernel, accumulator);
        if (!all_of(inames.names, [&](const std::string& iname) { return contains(steps.loops, iname); })) continue;
        has_match = true;
        if (inames.names.size() == steps.loops.size()) continue;
        const auto goes_outside = [&](const auto& iname) { return contains(inames.names, iname) != puts_them_inside; };
        split_reduction(kernel, steps, filtered(steps.loops, goes_outside));
    }
    if (!has_match) refuse({}, cat("no reduction is over '{}'", join(inames.names, "' and '")));
}

void reduction_arg_to_subst_rule(ir::Kernel& kernel, const Call& call) {
    const Names inames = call.names("inames");
    require_inames(kernel, inames);
    bool has_match = false;
    for (const auto& accumulator : reductions_in(kernel, Selection(kernel, call.text("insn_match")))) {
        const ReductionSteps steps = steps_of(kernel, accumulator);
        if (to_name_set(steps.loops) != to_name_set(inames.names)) continue;
        Instruction& update = kernel.instructions[steps.update];
        if (update.values.size() != 1 || parse::is_part_of_rule(update.values[0]))
            refuse({}, cat("the reduction '{}' has several values, or is in a rule already", accumulator));
        has_match = true;
        const std::string rule =
            new_name(kernel, call.text("subst_rule_name"), cat("red_{}_arg", join(inames.names, "_")));
        kernel.rules[rule] = {inames.names, call.where()};
        const Expr value = update.values[0];
        ir::Substitution parameters;
        for (std::size_t i = 0; i < inames.names.size(); ++i)
            parameters[inames.names[i]] = ir::variable(ir::rule_parameter(rule, i));
        update.values[0] = ir::make({.op = Op::RuleUse,
                                     .name = rule,
                                     .args = inserted(as_variables(inames.names), 0, substitute(value, parameters)),
                                     .where = value->where,
                                     .origin = {value->origin.number}});
    }
    if (!has_match) refuse({}, cat("no reduction is over just '{}'", join(inames.names, "' and '")));
}

const Declaration declared_reduction_arg_to_subst_rule(
    "reduction_arg_to_subst_rule(inames: names, insn_match: text = None, subst_rule_name: text = None)",
    reduction_arg_to_subst_rule, "Makes a rule of the value that a reduction over these inames reduces.");

/// Loopy's schedules go on to speak of `acc_k`.
void name_as_loopy_does(ir::Kernel& kernel, const std::string& accumulator) {
    const ReductionSteps steps = steps_of(kernel, accumulator);
    if (steps.loops.empty() || accumulator.starts_with("acc_")) return;
    for (const auto& target : std::vector(kernel.instructions[steps.update].targets)) {
        const ir::Variable old = kernel.variable(target->name);
        const std::string name =
            add_temporary_like(kernel, old.name, "acc_" + join(steps.loops, "_"), old.role, old.where);
        kernel.variables.at(name).space = old.space;
        rewrite_all_cells(kernel, old.name, [&](const Expr& cell) {
            return with_version(ir::element(name, {}, cell->where), cell->version);
        });
        retire_variable(kernel, old.name);
    }
}

void split_reduction_inward(ir::Kernel& kernel, const Call& call) {
    split_reductions(kernel, call, true);
}

const Declaration declared_split_reduction_inward("split_reduction_inward(inames: names, within: text = None)",
                                                  split_reduction_inward,
                                                  "Makes an inner reduction of some of a reduction's inames.");

void split_reduction_outward(ir::Kernel& kernel, const Call& call) {
    split_reductions(kernel, call, false);
}

const Declaration declared_split_reduction_outward("split_reduction_outward(inames: names, within: text = None)",
                                                   split_reduction_outward,
                                                   "Makes an outer reduction of some of a reduction's inames.");

void realize_reduction(ir::Kernel& kernel, const Call& call) {
    const bool force_scan = call.flag("force_scan");
    const std::string match =
        join(call.names("insn_id_filter").names, " or ", [](const auto& id) { return "id:" + id; });
    const auto reductions = [&] { return reductions_in(kernel, Selection(kernel, match)); };
    if (force_scan || call.flag("automagic_scans_ok"))
        make_scans(kernel, reductions(), call.text("force_outer_iname_for_scan"), force_scan);
    reduce_over_blocks(kernel, reductions(), call.text("parts_id"), call.where());
    for (const auto& accumulator : reductions()) {
        AnalysisBudget::check();
        name_as_loopy_does(kernel, accumulator);
    }
}

const Declaration declared_realize_reduction(
    "realize_reduction(insn_id_filter: names = None, unused unknown_types_ok: flag = True, "
    "automagic_scans_ok: flag = False, force_scan: flag = False, force_outer_iname_for_scan: text = None, "
    "parts_id: text = None)",
    realize_reduction, "Makes scans, and gives a reduction over blocks a second launch.");

}  // namespace

void split_reduction(ir::Kernel& kernel, const ReductionSteps& steps, const Inames& outer) {
    require_consecutive_parts(kernel, steps, outer);
    const Instruction start = kernel.instructions[steps.start];
    Inames around = start.inames;
    append(around, outer);
    const Inames inner = filtered(steps.loops, [&](const std::string& iname) { return !contains(outer, iname); });

    const std::string name =
        start.step().combiner ? start.step().combiner->name : std::string(to_string(start.step().reduction));
    const std::string suffix = inner.empty() ? "part" : join(inner, "_");
    const auto part = add_cells_like(kernel, start.targets, cat("{}_{}", name, suffix), Role::Accumulator, around);
    const auto step = [&](Kind kind, const Inames& loops, std::string_view job, std::vector<std::string> after) {
        Instruction made = step_within(kernel, steps.update, around, kind);
        made.id =
            kernel.fresh_id(cat("{}_{}_{}", start.statement_id(), loops.empty() ? "part" : join(loops, "_"), job));
        made.targets = part;
        append(made.depends_on, after);
        return made;
    };
    const Instruction inner_start = step(Kind::Start, inner, "init", start.depends_on);
    const std::string update_id = kernel.instructions[steps.update].id;
    const Instruction inner_finish = step(Kind::Finish, inner, "finish", {update_id});
    Instruction outer_update = step(Kind::Update, outer, "merge", {start.id, inner_finish.id});
    Instruction& update = kernel.instructions[steps.update];
    for (std::size_t i = 0; i < part.size(); ++i)
        outer_update.targets[i] = with_spelt_versions(update, update.targets[i]);
    outer_update.values = part;
    if (!is_commutative(update)) outer_update.turn = as_variables(outer);
    update.targets = part;

    // Nothing inside waits for the outer start, so that a later launch can have that.
    for (auto& other : kernel.instructions) {
        if (std::erase(other.depends_on, start.id) == 0) continue;
        append(other.depends_on, is_inside(other, around) ? std::vector{inner_start.id} : start.depends_on);
    }
    add_once(update.depends_on, inner_start.id);
    kernel.instructions[steps.finish].depends_on.push_back(outer_update.id);
    append(kernel.instructions, std::vector{inner_start, inner_finish, outer_update});
    sort_instructions(kernel);

    Nestings wishes;
    for (const auto& outside : outer)
        for (const auto& inside : inner) wishes.emplace_back(outside, inside);
    nest_loops(kernel, wishes);
}

}  // namespace polyc::transforms
