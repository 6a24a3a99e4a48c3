#include "autoschedule/mappings/sequential/scan_finding.h"

#include "ir/affine_conversion.h"
#include "support/scalar_types.h"
#include "transforms/scans/recurrences.h"

namespace polyc::autoschedule {
namespace {

using transforms::LinearRecurrence;

void find_reductions(const Parallelism& launch, Scans& scans) {
    const Analysis& analysis = launch.analysis();
    for (const std::size_t i : launch.members()) {
        const Instruction& start = analysis.instruction(i);
        if (start.kind != Instruction::Kind::Start || !start.has_iname(scans.loop)) continue;
        const std::string& accumulator = start.targets[0]->name;
        if (!transforms::is_scan_along(analysis.kernel(), accumulator, scans.loop)) continue;
        add_once(scans.statements, start.statement_id());
        // Of a reduction's loops, those that the sweep bounds are the ones that shrink.
        const transforms::ReductionSteps steps = transforms::steps_of(analysis.kernel(), accumulator);
        const Set& domain = analysis.instruction(steps.update).domain;
        for (const auto& loop : steps.loops)
            if (!(domain.without({loop}) & domain.without({scans.loop})).implies(domain)) add_once(scans.reduced, loop);
        const Set at_zero = Set{equal(Affine::name(scans.loop), Affine())} & start.domain;
        scans.starts_apart =
            scans.starts_apart || at_zero.is_empty() || !at_zero.implies(domain.without(to_name_set(steps.loops)));
        scans.components +=
            static_cast<double>(start.targets.size()) * steps_inside(analysis, i, scans.loop, launch.outermost());
    }
}

/// The variables by which one iteration of a loop depends on another.
Inames carried_along(const Parallelism& launch, const std::string& loop) {
    const Analysis& analysis = launch.analysis();
    Inames carried;
    for (const Dependence& dependence : analysis.dependences()) {
        const auto is_inside = [&](std::size_t i) { return launch.span().has(i) && launch.has(i, loop); };
        if (!is_inside(dependence.first) || !is_inside(dependence.second)) continue;
        const Inames outer = filtered(loops_outside(analysis.instruction(dependence.first), loop),
                                      [&](const auto& other) { return launch.has(dependence.second, other); });
        if (analysis.crosses(dependence, outer, loop, loop)) add_once(carried, dependence.variable);
    }
    return carried;
}

/// Whether a recurrence is one assignment `count = count + 1`, in a type that no array's length overflows.
bool is_counter(const ir::Kernel& kernel, const LinearRecurrence& found) {
    const Expr& value = kernel.instructions[found.writers[0]].values[0];
    return found.writers.size() == 1 && found.stays_in_one_cell() && found.target->args.empty() &&
           is_integer(found.type) && size_of(found.type) >= 4 && value->op == Op::Add &&
           same(value->args[0], found.previous) && is_integer(value->args[1], 1);
}

/// Whether the loop's only use of an array is a store at a counter, which counts whenever that store runs.
bool is_packed_by(const ir::Kernel& kernel, const std::string& array, const LinearRecurrence& counter) {
    const auto users =
        filtered(counter.body, [&](std::size_t i) { return transforms::touches(kernel.instructions[i], array); });
    if (!is_counter(kernel, counter) || kernel.variable(array).is_temporary() || users.size() != 1 ||
        !contains(counter.beside, users[0]))
        return false;
    const Instruction& store = kernel.instructions[users[0]];
    const Instruction& count = kernel.instructions[counter.writers[0]];
    const NameSet tested = ir::variables_read({.values = count.predicates});
    const auto changes_the_test = [&](std::size_t i) {
        return i >= std::min(users[0], counter.writers[0]) && i <= std::max(users[0], counter.writers[0]) &&
               any_of(tested, [&](const auto& name) { return kernel.instructions[i].writes(name); });
    };
    return !variables_read(store).contains(array) && store.inames.back() == counter.sweep.parts[0] &&
           any_of(store.targets[0]->args, [&](const Expr& index) { return same(index, counter.previous); }) &&
           same(store.predicates, count.predicates) && store.domain.implies(count.domain) &&
           !any_of(counter.body, changes_the_test);
}

void find_recurrences(const Parallelism& launch, Scans& scans) {
    constexpr std::size_t most_carried = 4;
    const Analysis& analysis = launch.analysis();
    const Inames carried = carried_along(launch, scans.loop);
    scans.is_sequential = !carried.empty();
    if (carried.size() > most_carried || analysis.calls().target.is_cpu()) return;
    std::vector<LinearRecurrence> found;
    Inames others;
    for (const auto& variable : carried) {
        try {
            found.push_back(transforms::find_linear_recurrence(analysis.kernel(), variable, scans.loop));
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
            others.push_back(variable);
        }
    }
    for (const auto& array : others)
        if (!any_of(found, [&](const auto& counter) { return is_packed_by(analysis.kernel(), array, counter); }))
            return;
    std::ranges::stable_sort(found, {}, [](const LinearRecurrence& one) { return one.inputs.size(); });
    for (const LinearRecurrence& one : found) {
        scans.recurrences.push_back(one.target->name);
        scans.components += static_cast<double>(one.step.components().size()) *
                            steps_inside(analysis, one.writers.back(), scans.loop, launch.outermost());
    }
    scans.starts_apart = scans.starts_apart || !found.empty();
    scans.packed = others;
    scans.is_sequential = false;
}

}  // namespace

double steps_inside(const Analysis& analysis, std::size_t index, const std::string& loop, const Inames& grid) {
    Inames outer = loops_outside(analysis.instruction(index), loop);
    append(outer, grid);
    outer.push_back(loop);
    return analysis.points(index, outer);
}

std::vector<Scans> find_scans(const Parallelism& launch) {
    // A shorter recurrence is not worth the change in its rounding.
    constexpr double least_recurrence = 128;
    std::vector<Scans> all;
    for (const auto& loop : launch.loops()) {
        if (launch.analysis().finds_one_value(loop)) continue;
        Scans scans{loop, launch.outermost()};
        find_reductions(launch, scans);
        if (scans.statements.empty() && launch.trips(loop) < least_recurrence) continue;
        find_recurrences(launch, scans);
        if (!scans.statements.empty() || !scans.recurrences.empty()) all.push_back(std::move(scans));
    }
    return all;
}

}  // namespace polyc::autoschedule
