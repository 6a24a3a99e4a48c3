#include "autoschedule/auto_schedule.h"

#include "autoschedule/mappings/online/online_sums.h"
#include "autoschedule/mappings/tensor_products.h"
#include "autoschedule/rewrites/rewrites.h"
#include "autoschedule/search/launch_writer.h"
#include "autoschedule/search/restructure.h"
#include "domain/budget.h"
#include "transforms/match.h"

namespace polyc::autoschedule {
namespace {

/// What is done to a kernel before it is cut into launches. Each is tried if the one before is refused.
enum class Opening { OnlineSumsOnTensorCores, OnlineSums, Rewrites, Nothing };

/// Whether a parameter only chooses among instructions, and is 0 or 1 in all calls. The arms that it rules out then
/// cost nothing to compile once it is fixed.
bool is_settled_flag(const Draft& draft, const std::string& name, const Interval& values) {
    if (values.length() != 1 || !values.within(0, 1)) return false;
    const Set at_value = between(*values.low, Affine::name(name), *values.low);
    bool rules_out_an_arm = false;
    for (const auto& instruction : draft.kernel().instructions) {
        if (!instruction.domain.involves(name)) continue;
        const Set tested = instruction.domain.onto(NameSet{name});
        if (!(tested & instruction.domain.without({name})).implies(instruction.domain)) return false;
        rules_out_an_arm = rules_out_an_arm || (tested & at_value).is_empty();
    }
    return rules_out_an_arm;
}

/// Takes back the kernel's own advice on barriers and address spaces, which was meant for some other schedule.
void clear_the_ground(Draft& draft) {
    std::vector<std::string> idle;
    for (const auto& instruction : draft.kernel().instructions)
        if (instruction.targets.empty()) idle.push_back(instruction.id);
    if (!idle.empty()) draft.call("remove_instructions", {idle});
    std::vector<std::string> placed;
    for (const auto& [name, variable] : draft.kernel().variables)
        if (variable.role == ir::Variable::Role::Temporary && variable.space != ir::AddressSpace::Automatic)
            placed.push_back(name);
    if (!placed.empty()) draft.call("set_temporary_address_space", {join(placed), Literal()});
    for (const auto& name : sizes_to_fix(draft.kernel()))
        if (draft.exact_size(name) > 0) draft.call("fix_parameters", {named(name, ir::variable(name))});
    for (const auto& [name, values] : draft.calls().sizes)
        if (is_settled_flag(draft, name, values)) draft.call("fix_parameters", {named(name, ir::variable(name))});
}

/// The instructions of the match must be neighbours.
Analysis analyse(const Draft& draft, const std::string& match) {
    const auto& all = draft.kernel().instructions;
    const transforms::Selection selection(draft.kernel(), match);
    const auto is_picked = [&](const ir::Instruction& one) { return selection.has(one); };
    const auto first = static_cast<std::size_t>(std::ranges::find_if(all, is_picked) - all.begin());
    return {draft, {first, first + static_cast<std::size_t>(std::ranges::count_if(all, is_picked))}};
}

/// Nothing if it is to fuse a maximum with its sums, and finds none.
std::optional<Proposal> attempt(Draft draft, Opening opening, std::size_t rank) {
    const AnalysisBudget budget;
    clear_the_ground(draft);
    close_gaps(draft);
    if (opening <= Opening::OnlineSums) {
        const auto left = write_online_sums(draft, opening == Opening::OnlineSumsOnTensorCores);
        if (!left) return std::nullopt;
        for (const auto& match : *left) {
            const Analysis analysis = analyse(draft, match);
            write_launches(draft, analysis, plan_steps(analysis), 1);
        }
        if (left->empty()) draft.check();
        return draft.proposal();
    }
    Analysis analysis = analyse(draft, "");
    if (opening == Opening::Rewrites && restructure(draft, analysis)) analysis = analyse(draft, "");
    write_launches(draft, analysis, plan_steps(analysis, opening == Opening::Rewrites), rank);
    return draft.proposal();
}

}  // namespace

bool is_open(const ir::Kernel& kernel) {
    return all_of(kernel.inames, [](const auto& entry) { return entry.second.tag == ir::Tag{}; }) &&
           all_of(kernel.instructions,
                  [](const Instruction& one) { return !one.stamp.empty() || one.targets.empty(); });
}

Proposal propose(const ir::Kernel& kernel, const CallClass& calls) {
    if (!is_open(kernel))
        Refusal({}, "auto_schedule chooses all tags and tiles itself, and this kernel has some already")
            .help("'polyc schedule' prints its choices as calls, which can be edited")
            .raise();
    Draft draft(kernel, calls);
    for (const Opening opening :
         {Opening::OnlineSumsOnTensorCores, Opening::OnlineSums, Opening::Rewrites, Opening::Nothing}) {
        if (opening <= Opening::OnlineSums && !may_have_online_sums(kernel)) continue;
        if (opening == Opening::OnlineSumsOnTensorCores && !may_use_tensor_cores(kernel, calls.target)) continue;
        try {
            if (auto proposal = attempt(draft, opening, kernel.auto_rank)) return std::move(*proposal);
        } catch (const Error& error) {
            draft.note_setback("A faster plan", error);
        }
    }
    // A missing type refuses every plan, and the kernel with them. It is then the one thing to say.
    draft.typed();
    draft.warn({"", "it all runs in one thread, because each plan of auto_schedule was refused",
                "'polyc schedule' gives the reasons"});
    return draft.proposal();
}

}  // namespace polyc::autoschedule
