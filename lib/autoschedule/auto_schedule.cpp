#include "autoschedule/auto_schedule.h"

#include <bit>

#include "autoschedule/recipes/online/online_sums.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/tensor_products.h"
#include "codegen/lower.h"
#include "domain/budget.h"
#include "schedule/check/checks.h"
#include "transforms/match.h"
#include "transforms/transforms.h"

namespace polyc::autoschedule {
namespace {

/// The parameters by which a subscript divides. As constants they make it affine, and the division cheap.
NameSet divisors_in(const ir::Kernel& kernel) {
    NameSet divisors;
    const auto add_from = [&](const Expr& node) {
        if ((node->op == Op::FloorDivide || node->op == Op::Modulo) && node->args[1]->op == Op::Variable &&
            kernel.is_parameter(node->args[1]->name))
            divisors.insert(node->args[1]->name);
    };
    for (const auto& entry : accesses_by_variable(kernel))
        for (const auto& access : entry.second)
            for (const auto& index : access.expr->args) visit(inline_rules(index), add_from);
    return divisors;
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
    for (const auto& name : divisors_in(draft.kernel()))
        if (draft.exact_size(name) > 0) draft.call("fix_parameters", {named(name, ir::variable(name))});
}

/// The instructions of the match must be neighbours.
void plan_and_write(Draft& draft, const std::string& match, Ambition ambition) {
    const auto& all = draft.kernel().instructions;
    const transforms::Selection selection(draft.kernel(), match);
    const auto is_picked = [&](const ir::Instruction& one) { return selection.has(one); };
    const auto first = static_cast<std::size_t>(std::ranges::find_if(all, is_picked) - all.begin());
    const Analysis analysis(draft, {first, first + static_cast<std::size_t>(std::ranges::count_if(all, is_picked))});
    write_steps(draft, analysis, plan_steps(analysis, ambition).steps);
}

/// Nothing if it is to fuse a maximum with its sums, and finds none.
std::optional<Proposal> attempt(const ir::Kernel& kernel, const CallClass& calls, Ambition ambition, bool fuses) {
    const AnalysisBudget budget;
    Draft draft(kernel, calls);
    clear_the_ground(draft);
    close_gaps(draft);
    const auto left =
        fuses ? write_online_sums(draft, ambition == Ambition::TensorCores) : std::vector<std::string>{""};
    if (!left) return std::nullopt;
    if (!fuses && ambition >= Ambition::Teams && !calls.target.is_cpu()) restructure(draft, ambition);
    for (const auto& match : *left) plan_and_write(draft, match, ambition);

    ir::Kernel finished = draft.typed();
    transforms::finish_schedule(finished);
    const schedule::Plan plan = schedule::make_plan(std::move(finished), calls.target);
    schedule::check_legality(plan);
    for (const auto& function : codegen::lower(plan, {.target = calls.target}).functions)
        if (function.shared_bytes() > calls.target.most_shared_bytes()) refuse({}, "it needs too much shared memory");
    return draft.proposal();
}

}  // namespace

std::string CallClass::key() const {
    const auto range = [](const auto& entry) { return cat("{}<={}", entry.first, entry.second.high.value_or(0)); };
    const auto alias = [](const auto& entry) { return cat("{}={}", entry.first, entry.second); };
    return cat("{};{};{}", join(sizes, ",", range), join(aliases, ",", alias), target.key());
}

ir::Ranges class_of(const ir::Kernel& kernel, const ir::Values& sizes) {
    constexpr int kept_bits = 4;
    constexpr std::int64_t largest_rounded = std::int64_t{1} << 60;
    constexpr std::int64_t longest_exact_row = 512;
    const NameSet divisors = divisors_in(kernel);
    const NameSet rows = row_lengths(kernel);
    ir::Ranges ranges;
    for (const auto& [name, value] : sizes) {
        // A flag decides which instructions have work.
        const auto tests_it = [&, &flag = name](const Instruction& one) { return one.domain.involves(flag); };
        if (!contains(kernel.arguments, name) ||
            (!kernel.variable(name).argument().is_size && !any_of(kernel.instructions, tests_it)))
            continue;
        const bool is_exact = value <= 1 << kept_bits || value > largest_rounded || divisors.contains(name) ||
                              (rows.contains(name) && value <= longest_exact_row);
        const int dropped =
            is_exact ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1))) - kept_bits;
        const std::int64_t low = is_exact ? value : ((value - 1) >> dropped << dropped) + 1;
        ranges[name] = {low, low - 1 + (std::int64_t{1} << dropped)};
    }
    return ranges;
}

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
    // The planner's tests are cheaper than the check, and not as thorough, so a plainer plan may have to do.
    std::string remarks;
    constexpr std::pair<Ambition, bool> plans[] = {{Ambition::TensorCores, true},  {Ambition::Staging, true},
                                                   {Ambition::TensorCores, false}, {Ambition::Staging, false},
                                                   {Ambition::Teams, false},       {Ambition::Points, false}};
    for (const auto& [ambition, fuses] : plans) {
        if (fuses && !may_have_online_sums(kernel)) continue;
        if (ambition == Ambition::TensorCores && !may_use_tensor_cores(kernel, calls.target)) continue;
        try {
            if (const auto proposal = attempt(kernel, calls, ambition, fuses))
                return {proposal->lines, remarks + proposal->text};
        } catch (const Error& error) {
            // Even a bug only costs speed, since a kernel that has no schedule must still run.
            if (error.kind() == Error::Kind::Environment) throw;
            const std::string& reason = error.diagnostics().front().message;
            remarks += cat("# A faster plan was refused: {}\n", reason.substr(0, reason.find('\n')));
        }
    }
    return {{}, remarks};
}

}  // namespace polyc::autoschedule
