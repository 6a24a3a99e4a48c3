#include "schedule/copies.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "schedule/pairs.h"
#include "support/integers.h"

namespace polyc::schedule {
namespace {

using Role = ir::Variable::Role;

/// Along one axis of a tile, a copy is to handle the cell `counter + distance` where it handled `counter`.
struct Recount {
    /// The parts of the copy's loop, each with its weight. The weight of the first is 1.
    std::vector<std::pair<std::int64_t, std::string>> digits;
    Affine distance;

    Affine counter() const {
        Affine sum;
        for (const auto& [weight, iname] : digits) sum.terms[iname] = weight;
        return sum;
    }
};

NameSet loops_and_bounds(const Instruction& instruction) {
    NameSet names = to_name_set(instruction.inames);
    for (const auto& bound : instruction.bounds) names.insert(bound->name);
    return names;
}

std::optional<Recount> recount_for(const Instruction& copy, const Expr& copied, const Instruction& user,
                                   const Expr& used) {
    const auto from = to_affine(copied);
    const auto to = to_affine(used);
    if (!from || !to) return std::nullopt;
    Recount recount{.distance = *to - *from};
    const NameSet ours = loops_and_bounds(copy);
    const NameSet theirs = loops_and_bounds(user);
    std::vector<std::string> unshared;
    std::set_symmetric_difference(ours.begin(), ours.end(), theirs.begin(), theirs.end(), std::back_inserter(unshared));
    for (const auto& name : unshared) {
        recount.distance.terms.erase(name);
        if (recount.distance.involves(name)) return std::nullopt;
        if (copy.has_iname(name) && from->involves(name)) recount.digits.emplace_back(from->coefficient(name), name);
    }
    auto& digits = recount.digits;
    std::sort(digits.begin(), digits.end());
    if (digits.empty() || digits[0].first != 1 || (recount.distance.is_constant() && recount.distance.constant == 0))
        return std::nullopt;
    for (std::size_t i = 1; i < digits.size(); ++i)
        if (digits[i].first % digits[i - 1].first != 0) return std::nullopt;
    return recount;
}

bool has_digits_only_in_counter(const Affine& value, const Recount& recount) {
    const std::int64_t factor = value.coefficient(recount.digits[0].second);
    return all_of(recount.digits,
                  [&](const auto& digit) {
                      return value.coefficient(digit.second) == checked_multiply(factor, digit.first);
                  }) &&
           all_of(value.floors,
                  [&](const auto& floor) { return has_digits_only_in_counter(*floor.numerator, recount); });
}

/// A later transform may have used a part of the loop by itself, which then has to keep its values.
bool has_digits_only_in_counter(const Expr& expr, const Recount& recount) {
    if (const auto value = to_affine(expr)) return has_digits_only_in_counter(*value, recount);
    const auto holds = [&](const Expr& part) { return has_digits_only_in_counter(part, recount); };
    return all_of(expr->args, holds) && all_of(expr->version, holds);
}

bool can_recount(const Instruction& step, const Recount& recount) {
    const auto holds = [&](const std::vector<Expr>& exprs) {
        return all_of(exprs, [&](const Expr& expr) { return has_digits_only_in_counter(expr, recount); });
    };
    return all_of(recount.digits, [&](const auto& digit) { return step.has_iname(digit.second); }) &&
           holds(step.targets) && holds(step.values) && holds(step.predicates) && holds(step.bounds);
}

void apply_recount(Instruction& step, const Recount& recount) {
    const std::string cell = "#cell";
    const auto& digits = recount.digits;
    NameSet parts;
    Set in_range;
    for (std::size_t i = 0; i < digits.size(); ++i) {
        parts.insert(digits[i].second);
        if (i + 1 < digits.size())
            in_range = in_range & between(0, Affine::name(digits[i].second), digits[i + 1].first / digits[i].first - 1);
    }
    const Set cells = (step.domain & Set{equal(Affine::name(cell), recount.counter())}).without(parts);
    const Set relaxed = cells.relaxed();
    step.domain =
        ((relaxed.implies(cells) ? relaxed : cells).substituted(cell, recount.counter() + recount.distance) & in_range)
            .simplified();
    const std::string& unit = digits[0].second;
    const ir::Substitution moved = {{unit, ir::to_expr(Affine::name(unit) + recount.distance)}};
    step.rewrite([&](const Expr& expr) { return simplify_subscripts(substitute(expr, moved)); });
}

bool is_copy_of(const Instruction& instruction, const std::string& tile) {
    return instruction.stamp.empty() && (instruction.writes(tile) || instruction.assignment().stored_buffer == tile);
}

/// Whether a cell passes between the two on an axis along which the tile is not shared.
bool changes_owner(const Plan& plan, const ir::Access& copy, const ir::Access& use, std::size_t owners) {
    const Execution a(plan, Instance(plan.kernel, copy, "'a"));
    const Execution b(plan, Instance(plan.kernel, use, "'b"));
    const Set same_value = may_agree(a.version(), b.version()) & may_agree(a.indices(), b.indices());
    return !crossings(plan, {a, b, where_both(plan, a, b, same_value)}, 0, owners).is_empty();
}

/// For each axis that is spread over the tile's owners, how to bring a copy in step with a use that it misses.
std::vector<Recount> recounts_of(const Plan& plan, const ir::Access& copy) {
    const ir::Kernel& kernel = plan.kernel;
    const std::string& tile = copy.expr->name;
    const std::size_t owners = owning_axes(kernel.variable(tile));
    const auto picks_owner = [&](const auto& digit) {
        return kernel.tag(digit.second).is_hardware() && axis_of(kernel.tag(digit.second)) < owners;
    };
    for (const auto& use : plan.accesses.at(tile)) {
        const Instruction& user = kernel.instructions[use.instruction];
        if (is_copy_of(user, tile)) continue;
        std::vector<Recount> recounts;
        for (std::size_t axis = 0; axis < copy.expr->args.size(); ++axis)
            if (auto recount = recount_for(kernel.instructions[copy.instruction], copy.expr->args[axis], user,
                                           use.expr->args[axis]);
                recount && any_of(recount->digits, picks_owner))
                recounts.push_back(std::move(*recount));
        if (!recounts.empty() && changes_owner(plan, copy, use, owners)) return recounts;
    }
    return {};
}

}  // namespace

std::optional<PlainCopy> as_plain_copy(const Instruction& instruction) {
    if (instruction.values.empty()) return std::nullopt;
    const Expr& value = instruction.values[0];
    if (value->op == Op::Element) return PlainCopy{value, nullptr};
    if (!instruction.assignment().runs_ahead || value->op != Op::Cast || value->args[0]->op != Op::Select)
        return std::nullopt;
    const std::vector<Expr>& choice = value->args[0]->args;
    const bool is_padded = is_affine_condition(choice[0]) && choice[1]->op == Op::Element &&
                           value->name == choice[1]->name && all_of(choice[1]->args, ir::is_affine) &&
                           is_integer(choice[2], 0);
    return is_padded ? std::optional(PlainCopy{choice[1], choice[0]}) : std::nullopt;
}

std::vector<std::size_t> copy_with_its_reductions(const ir::Kernel& kernel, std::size_t copy) {
    std::vector<std::size_t> steps = {copy};
    NameSet read = variables_read(kernel.instructions[copy]);
    for (std::size_t i = copy; i-- > 0;) {
        const Instruction& step = kernel.instructions[i];
        if (!step.stamp.empty() || !any_of(step.targets, [&](const Expr& target) {
                return read.contains(target->name) && kernel.variable(target->name).role == Role::Accumulator;
            }))
            continue;
        steps.insert(steps.begin(), i);
        read.merge(variables_read(step));
    }
    return steps;
}

std::optional<ir::Kernel> with_copies_in_step(const Plan& plan) {
    std::optional<ir::Kernel> changed;
    for (const auto& [name, accesses] : plan.accesses) {
        const ir::Variable& tile = plan.kernel.variable(name);
        if ((tile.role != Role::Derived && tile.role != Role::Buffer) || tile.space == ir::AddressSpace::Automatic)
            continue;
        for (const auto& access : accesses) {
            if (!is_copy_of(plan.kernel.instructions[access.instruction], name)) continue;
            for (const auto& recount : recounts_of(plan, access)) {
                const std::vector<std::size_t> steps = copy_with_its_reductions(plan.kernel, access.instruction);
                if (!all_of(steps, [&](std::size_t i) { return can_recount(plan.kernel.instructions[i], recount); }))
                    continue;
                if (!changed) changed = plan.kernel;
                for (const std::size_t step : steps) apply_recount(changed->instructions[step], recount);
            }
        }
    }
    return changed;
}

}  // namespace polyc::schedule
