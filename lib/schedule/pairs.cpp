#include "schedule/pairs.h"

#include "ir/affine_conversion.h"
#include "ir/types/atomics.h"
#include "ir/types/combiners.h"
#include "schedule/block_scans.h"

namespace polyc::schedule {
namespace {

using Role = ir::Variable::Role;

/// All that isl can be told of where two chunks start: they follow each other, and do not overlap.
Set chunks_in_order(const Execution& a, const Expr& first, const Execution& b, const Expr& second, const Expr& length) {
    const Expr chunk_a = a.own(first->version.back());
    const Expr chunk_b = b.own(second->version.back());
    const Expr start_a = a.own(ir::variable(first->name));
    const Expr start_b = b.own(ir::variable(second->name));
    const auto holds = [](Op op, const Expr& left, const Expr& right) { return may_be(make(op, {left, right}), true); };
    return may_agree({chunk_a, start_a}, {chunk_b, start_b}) |
           (holds(Op::Less, chunk_a, chunk_b) & holds(Op::LessEqual, start_a + length, start_b)) |
           (holds(Op::Less, chunk_b, chunk_a) & holds(Op::LessEqual, start_b + length, start_a));
}

/// A bound that a transform derived is unknown to isl, but two executions that read one version of it get one value.
Set with_shared_bounds(const Plan& plan, const Execution& a, const Execution& b, Set points) {
    for (const auto& bound : a.instruction().bounds) {
        const ir::Variable& own = plan.kernel.variable(bound->name);
        if (own.role != Role::Derived) continue;
        for (const auto& other : b.instruction().bounds) {
            if (const ir::Variable& theirs = plan.kernel.variable(other->name); own.temporary().chunk_length) {
                if (theirs.temporary().chunk_length &&
                    same(own.temporary().chunk_length, theirs.temporary().chunk_length) &&
                    same(own.temporary().chunk_origin, theirs.temporary().chunk_origin))
                    points = points & chunks_in_order(a, bound, b, other, own.temporary().chunk_length);
                continue;
            }
            if (other->name != bound->name || !points.implies(may_agree(a.own(bound->version), b.own(other->version))))
                continue;
            const Expr value = ir::variable(bound->name);
            points = points & may_agree({a.own(value)}, {b.own(value)});
        }
    }
    return points;
}

bool are_both_atomic(const Plan& plan, const ir::Access& a, const ir::Access& b) {
    const auto& instructions = plan.kernel.instructions;
    return updates_commute(plan.kernel, a.expr->name, instructions[a.instruction], instructions[b.instruction]);
}

/// Such a pair may come in either order.
bool are_both_updates(const Plan& plan, const ir::Access& a, const ir::Access& b) {
    if (are_both_atomic(plan, a, b)) return true;
    const ir::Instruction& instruction = plan.kernel.instructions[a.instruction];
    return a.instruction == b.instruction && plan.kernel.variable(a.expr->name).role == Role::Accumulator &&
           (instruction.kind != ir::Instruction::Kind::Update || is_commutative(instruction));
}

/// As `comes_first`, for one version of an accumulator: it is started, updated, finished and then read. That needs no
/// stamps, so it also holds for the accumulators that transforms make.
Set accumulates_first(const ir::Variable& accumulator, const Execution& a, const Execution& b) {
    const bool are_updates = &a.instruction() == &b.instruction();
    const bool both_write = a.instruction().writes(accumulator.name) && b.instruction().writes(accumulator.name);
    if ((both_write || accumulator.temporary().is_running) && !a.instruction().turn.empty() &&
        !b.instruction().turn.empty())
        return precedes(a.own(a.instruction().turn), b.own(b.instruction().turn));
    if (are_updates) return comes_first(a, b);
    const auto phase = [&](const ir::Instruction& instruction) {
        using Kind = ir::Instruction::Kind;
        if (instruction.writes(accumulator.name))
            return instruction.kind == Kind::Update ? 1 : instruction.kind == Kind::Finish ? 2 : 0;
        if (accumulator.temporary().is_running && instruction.turn.empty())
            refuse(instruction.where, cat("only its own scan can read '{}'", accumulator.name));
        return 3;
    };
    return phase(a.instruction()) < phase(b.instruction()) ? Set() : Set::empty();
}

}  // namespace

Execution::Execution(const Plan& plan, const Instance& instance)
    : Instance(instance),
      plan_(&plan),
      placement_(&plan.placements[access().instruction]),
      points_(set()),
      time_(own(time_of(placement_->path))) {
    const Launch& launch = plan.launches[placement_->launch];
    launch_.push_back(ir::integer(static_cast<std::int64_t>(placement_->launch)));
    for (const auto& iname : launch.host_inames) launch_.push_back(own(ir::variable(iname)));
    for (std::size_t axis = 0; axis < axis_count; ++axis) {
        const std::string& iname = placement_->axes[axis];
        if (!iname.empty()) {
            ids_.push_back(own(ir::variable(iname) - launch.bases.at(iname)));
        } else if (launch.uses(axis) && plan.runs_all_along(access().instruction, axis)) {
            const Expr id = ids_.emplace_back(own(ir::variable(cat("#axis{}", axis))));
            points_ = points_ & may_be(is_within(id, own(launch.extents[axis])), true);
        } else {
            ids_.push_back(ir::integer(0));
        }
    }
}

std::vector<Expr> Execution::ids(std::size_t first, std::size_t last) const {
    return {ids_.begin() + static_cast<int>(first), ids_.begin() + static_cast<int>(last)};
}

std::vector<Expr> Execution::identity() const {
    std::vector<Expr> identity = version();
    if (!plan_->kernel.variable(access().expr->name).is_temporary()) append(identity, indices());
    return identity;
}

std::vector<Expr> Execution::written_indices() const {
    const std::vector<Expr> all = identity();
    const ir::Variable& variable = plan_->kernel.variable(access().expr->name);
    return {all.end() - static_cast<int>(variable.is_temporary() ? plan_->written_ranks.at(variable.name)
                                                                 : variable.shape.size()),
            all.end()};
}

std::vector<Execution> stamped_executions(const Plan& plan, const ir::Access& access, const std::string& suffix) {
    std::vector<Execution> executions;
    for (const auto& instance : Instance::stamped(plan.kernel, plan.bundles, access, suffix))
        executions.emplace_back(plan, instance);
    return executions;
}

std::size_t owning_axes(const ir::Variable& variable) {
    if (!variable.is_temporary() || variable.space == ir::AddressSpace::Global) return 0;
    return variable.space == ir::AddressSpace::Local ? first_thread_axis : axis_count;
}

Set where_both(const Plan& plan, const Execution& a, const Execution& b, const Set& relation) {
    return with_shared_bounds(plan, a, b, relation & a.points() & b.points() & plan.context);
}

Set same_storage(const Plan& plan, const Execution& a, const Execution& b) {
    const ir::Variable& variable = plan.kernel.variable(a.access().expr->name);
    if (!variable.is_temporary()) return may_agree(a.identity(), b.identity());
    const std::size_t owners = owning_axes(variable);
    const Set cell = may_agree(a.indices(), b.indices());
    return owners == 0 ? cell
                       : cell & may_agree(a.launch(), b.launch()) & may_agree(a.ids(0, owners), b.ids(0, owners));
}

void for_each_shared_pair(const Plan& plan,
                          const std::function<void(const Execution&, const Execution&, const Set&)>& visitor) {
    for (const auto& [name, accesses] : plan.bundles) {
        if (owning_axes(plan.kernel.variable(name)) == axis_count) continue;
        for (const auto& write : accesses) {
            const std::size_t launch = plan.placements[write.instruction].launch;
            if (!write.is_write || plan.launches[launch].bases.empty()) continue;
            const Execution a(plan, Instance(plan.kernel, write, "'a"));
            for (const auto& other : accesses) {
                if ((other.is_write && &other < &write) || plan.placements[other.instruction].launch != launch ||
                    plainly_differ(write.expr->args, other.expr->args) || are_both_atomic(plan, write, other))
                    continue;
                const Execution b(plan, Instance(plan.kernel, other, "'b"));
                visitor(a, b, where_both(plan, a, b, same_storage(plan, a, b) & may_agree(a.launch(), b.launch())));
            }
        }
    }
}

std::vector<Dependence> dependences_of(const Plan& plan, const std::string& variable, bool only_flow) {
    const auto& accesses = plan.bundles.at(variable);
    std::vector<Dependence> dependences;
    if (!any_of(accesses, [](const ir::Access& access) { return access.is_write; })) return dependences;
    const bool is_derived = plan.kernel.variable(variable).role == Role::Derived;
    const bool is_accumulator = plan.kernel.variable(variable).role == Role::Accumulator;
    only_flow = only_flow || is_derived;
    std::vector<Execution> firsts;
    std::vector<Execution> seconds;
    for (const auto& access : accesses) {
        if (access.is_write || !only_flow) append(firsts, stamped_executions(plan, access, "'a"));
        if (!access.is_write || !only_flow) append(seconds, stamped_executions(plan, access, "'b"));
    }
    for (const auto& a : firsts) {
        for (const auto& b : seconds) {
            if ((!a.access().is_write && !b.access().is_write) || are_both_updates(plan, a.access(), b.access()) ||
                plainly_differ(a.access().expr->version, b.access().expr->version) ||
                (!plan.kernel.variable(variable).is_temporary() &&
                 plainly_differ(a.access().expr->args, b.access().expr->args)))
                continue;
            const Set same_value = where_both(plan, a, b, may_agree(a.identity(), b.identity()) & a.apart_from(b));
            // What a transform derives is written once, before all of its reads.
            const Set points = is_derived       ? same_value
                               : is_accumulator ? same_value & accumulates_first(plan.kernel.variable(variable), a, b)
                                                : same_value & comes_first(a, b);
            if (!points.is_empty()) dependences.push_back({a, b, points});
        }
    }
    return dependences;
}

Set crossings(const Plan& plan, const Dependence& flow, std::size_t first, std::size_t last) {
    const std::string& name = flow.first.access().expr->name;
    const bool is_accumulator = plan.kernel.variable(name).role == Role::Accumulator;
    const auto combined = is_accumulator ? plan.reduction_axes(name) : std::vector<std::size_t>();
    const auto scanned = is_accumulator ? scanned_grid_axes(plan, name) : std::vector<std::size_t>();
    Set apart = Set::empty();
    for (std::size_t axis = first; axis < last; ++axis) {
        if (contains(scanned, axis)) continue;
        // A write with no iname on an axis runs all along it.
        if (flow.first.placement().axes[axis].empty() || contains(combined, axis - first_thread_axis)) continue;
        if (axis == 0 && is_accumulator && plan.reduces_across_cluster(name)) continue;
        apart = apart | must_differ(flow.first.ids(axis, axis + 1), flow.second.ids(axis, axis + 1));
    }
    return flow.points & apart;
}

}  // namespace polyc::schedule
