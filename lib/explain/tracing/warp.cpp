// The statements of a warp. warp_values.cpp has its expressions and its accesses to memory.

#include "explain/tracing/warp.h"

#include <bit>
#include <cmath>

#include "codegen/loop_ir/effects.h"
#include "codegen/lowering/instructions.h"
#include "domain/budget.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::explanation {
namespace {

using codegen::Block;
using ir::Expr;
using ir::Op;

/// How many turns of a long loop are taken, by the number of loops around it and the statements in it.
std::int64_t sampled_turns(std::size_t depth, double statements) {
    if (depth >= 4) return 1;
    return depth >= 2 || statements > 256 ? 2 : depth == 1 ? 4 : 8;
}

void visit_statements(const Block& block, const std::function<void(const codegen::Statement&)>& visitor) {
    for (const auto& statement : block) codegen::visit_statements(statement, visitor);
}

double count_statements(const Block& block) {
    double count = 0;
    for (const auto& statement : block) {
        const auto* loop = std::get_if<codegen::For>(&statement.action);
        const auto* test = std::get_if<codegen::If>(&statement.action);
        count += loop != nullptr ? static_cast<double>(evaluate(loop->end - loop->low, {}).value_or(1)) *
                                       count_statements(loop->body)
                 : test != nullptr ? count_statements(test->then) + count_statements(test->otherwise)
                                   : 1;
    }
    return count;
}

/// Of its first access. Guards have no place of their own.
Location first_place(const Block& block) {
    Location found;
    visit_statements(block, [&](const codegen::Statement& statement) {
        visit_expressions(statement, [&](const Expr& expr) {
            visit(expr, [&](const Expr& node) {
                if (!found && node->op == Op::Element) found = node->where;
            });
        });
    });
    return found;
}

std::string readable(const Expr& expr) {
    return to_string(rewrite(expr, [](const Expr& node) {
        if (node->op == Op::InRange || node->op == Op::Resized || node->op == Op::Checked) return node->args[0];
        if (node->op == Op::Lane) return ir::element(node->args[0]->name, {node->args[1]});
        for (std::size_t axis = 0; node->op == Op::Variable && axis < schedule::axis_count; ++axis)
            if (node->name == codegen::axis_index(axis))
                return ir::variable(cat("{}.{}", axis < schedule::first_thread_axis ? 'g' : 'l', axis % 3));
        return node;
    }));
}

}  // namespace

WarpTracer::WarpTracer(const codegen::Program& program, const codegen::DeviceFunction& function, Trace& trace)
    : program_(program), function_(function), trace_(trace) {
    const auto bytes_of = [](Type type) { return static_cast<std::int64_t>(size_of(type)); };
    for (const auto& storage : function.shared) arrays_[storage.name] = {Level::Shared, bytes_of(storage.type), 0};
    const auto& misaligned = program.specialization.misaligned;
    for (const auto& [name, variable] : program.kernel.variables)
        if (variable.is_temporary() ? variable.space == ir::AddressSpace::Global
                                    : variable.is_array || variable.role == ir::Variable::Role::Table)
            arrays_[name] = {program.uniform_tables.contains(name) ? Level::Constant : Level::Global,
                             bytes_of(known_type(variable.type)), misaligned.contains(name) ? misaligned.at(name) : 0};
}

Effort WarpTracer::follow(const Warp& warp) {
    AnalysisBudget::check();
    warp_ = warp;
    effort_ = {1, 1};
    become_warp(warp.number, function_.launch.block_size());
    run(function_.body);
    return effort_;
}

void WarpTracer::become_warp(std::int64_t number, std::int64_t threads) {
    const schedule::Launch& launch = function_.launch;
    registers_.clear();
    loaded_.clear();
    active_ = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
        thread_.lanes[lane] = number * warp_size + lane;
        if (thread_.lanes[lane] < threads) active_ |= Mask{1} << lane;
    }
    for (const auto& [name, value] : *warp_.sizes) registers_[name][0] = uniform(value);
    LaneValues rest = thread_;
    for (std::size_t axis = 0; axis < schedule::first_thread_axis; ++axis) {
        const LaneValues extent = uniform(launch.threads(axis));
        registers_[codegen::axis_index(axis)][0] = uniform(warp_.block[axis]);
        registers_[codegen::axis_index(schedule::first_thread_axis + axis)][0] = apply(Op::Modulo, rest, extent);
        rest = apply(Op::FloorDivide, rest, extent);
    }
    for (const auto& [iname, base] : launch.bases) {
        const LaneValues index = registers_[codegen::axis_index(schedule::axis_of(program_.kernel.tag(iname)))][0];
        registers_[iname][0] = apply(Op::Add, evaluate(base), index);
    }
}

void WarpTracer::run(const Block& block) {
    for (const auto& statement : block) {
        statement_ = &statement;
        std::visit([&](const auto& action) { run(action); }, statement.action);
    }
}

void WarpTracer::count_work() {
    trace_.active_lanes += warp_.weight * turn_weight_ * std::popcount(active_);
    trace_.lanes += warp_.weight * turn_weight_ * warp_size;
}

void WarpTracer::run(const codegen::Declare& declare) {
    const std::string& name = declare.storage.name;
    registers_.erase(name);
    if (declare.value) count_work();
    if (declare.value || declare.is_zeroed) registers_[name][0] = declare.value ? evaluate(declare.value) : uniform(0);
}

void WarpTracer::run(const codegen::Assign& assign) {
    count_work();
    write(assign.target, evaluate(assign.value));
}

void WarpTracer::run(const codegen::Barrier& /*barrier*/) {
    const auto warps = static_cast<double>(ceil_divide(function_.launch.block_size(), warp_size));
    trace_.barriers += warp_.weight * turn_weight_ / warps;
    std::erase_if(loaded_, [&](const auto& entry) { return program_.written.contains(entry.first); });
}

void WarpTracer::run(const codegen::VectorMove& move) {
    count_work();
    touch(move.first_cell, move.is_store ? AccessKind::Store : AccessKind::Load, move.lanes, move.width);
    if (!move.is_store) registers_.erase(move.vector->name);
}

void WarpTracer::run(const codegen::AsyncCopy& copy) {
    count_work();
    // It neither takes from registers nor leaves anything in them.
    loaded_.erase(copy.first_source->name);
    const auto load = [&] { touch(copy.first_source, AccessKind::Load, copy.cells, copy.width); };
    copy.condition ? where(evaluate(copy.condition), true, load) : load();
    loaded_.erase(copy.first_source->name);
    touch(copy.first_target, AccessKind::Store, copy.cells, copy.width);
}

void WarpTracer::run(const codegen::Atomic& atomic) {
    count_work();
    if (atomic.lanes == 1) evaluate(atomic.value);
    touch(atomic.target, AccessKind::Atomic, atomic.lanes, atomic.width);
}

void WarpTracer::run(const codegen::AllReduce& reduce) {
    count_work();
    registers_.erase(reduce.cells[0]->name);
}

BranchTrace& WarpTracer::branch(const void* statement, const std::function<BranchTrace()>& describe) {
    const auto [entry, is_new] = branches_.try_emplace(statement);
    if (is_new) {
        // Slabs and vectors make copies of a branch.
        BranchTrace fresh = describe();
        const auto known = std::find_if(trace_.branches.begin(), trace_.branches.end(), [&](const BranchTrace& other) {
            return other.text == fresh.text && other.where.begin == fresh.where.begin;
        });
        entry->second = known - trace_.branches.begin();
        if (known == trace_.branches.end()) trace_.branches.push_back(std::move(fresh));
    }
    return trace_.branches[entry->second];
}

void WarpTracer::run(const codegen::If& test) {
    const LaneValues condition = evaluate(test.condition);
    BranchTrace& record = branch(&test, [&] {
        const Location own = first_place({{codegen::If{test.condition}}});
        return BranchTrace{"if " + readable(test.condition), own ? own : first_place(test.then)};
    });
    const Mask known = active_ & ~condition.from_data;
    const double weight = warp_.weight * turn_weight_;
    record.runs += weight;
    if ((known & condition.may_be(true)) != 0 && (known & condition.may_be(false)) != 0)
        record.divergent_runs += weight;
    if (known != active_ && std::popcount(active_) > 1) record.depends_on_data = true;
    auto outer_loops = std::exchange(straight_loops_, {});
    where(condition, true, [&] { run(test.then); });
    if (!test.otherwise.empty()) where(condition, false, [&] { run(test.otherwise); });
    straight_loops_ = std::move(outer_loops);
}

const WarpTracer::Changes& WarpTracer::changes_in(const codegen::For& loop) {
    const auto [entry, is_new] = changes_.try_emplace(&loop);
    Changes& changes = entry->second;
    if (!is_new) return changes;
    changes.names.insert(loop.iname);
    changes.statements = count_statements(loop.body);
    visit_statements(loop.body, [&](const codegen::Statement& statement) {
        const codegen::Effects effects = effects_of(statement);
        // The counter of an unrolled loop is a constant in the machine code.
        const auto* inner = std::get_if<codegen::For>(&statement.action);
        if (inner == nullptr || !inner->is_unrolled) changes.names.emplace(effects.written);
        changes.has_barrier = changes.has_barrier || effects.meeting == codegen::Effects::Meeting::Block;
    });
    return changes;
}

void WarpTracer::run(const codegen::For& loop) {
    const LaneValues low = evaluate(loop.low);
    LaneValues lengths = apply(Op::Maximum, apply(Op::Subtract, evaluate(loop.end), low), uniform(0));
    if (loop.step > 1)
        lengths = apply(Op::FloorDivide, apply(Op::Add, lengths, uniform(loop.step - 1)), uniform(loop.step));
    const bool is_bound_by_data = (lengths.from_data & active_) != 0;
    std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
    std::int64_t most = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
        if (!has_lane(active_, lane)) continue;
        fewest = std::min(fewest, lengths.lanes[lane]);
        most = std::max(most, lengths.lanes[lane]);
    }
    if (!loop.is_unrolled) {
        BranchTrace& record = branch(&loop, [&] { return BranchTrace{"for " + loop.iname, first_place(loop.body)}; });
        record.runs += warp_.weight * turn_weight_;
        if (fewest < most && !is_bound_by_data) record.divergent_runs += warp_.weight * turn_weight_;
        if (is_bound_by_data && std::popcount(active_) > 1) record.depends_on_data = true;
    }
    trace_.has_data_loops = trace_.has_data_loops || is_bound_by_data;
    const bool was_under_data = std::exchange(is_under_data_, is_under_data_ || is_bound_by_data);
    auto outer_loops = straight_loops_;
    if (!loop.is_unrolled) straight_loops_.clear();
    straight_loops_.push_back(&loop);
    run_turns(loop, low, is_bound_by_data ? uniform(1) : lengths, is_bound_by_data ? 1 : most);
    straight_loops_ = std::move(outer_loops);
    is_under_data_ = was_under_data;
}

void WarpTracer::run_turns(const codegen::For& loop, const LaneValues& low, const LaneValues& lengths,
                           std::int64_t turns) {
    const Changes& changes = changes_in(loop);
    const auto forget_changes = [&] {
        for (const auto& name : changes.names) registers_.erase(name);
    };
    const auto take = [&](std::int64_t turn) {
        if (!loop.is_unrolled) loaded_.clear();
        registers_[loop.iname][0] = apply(Op::Add, low, uniform(turn * loop.step));
        where(apply(Op::Less, uniform(turn), lengths), true, [&] { run(loop.body); });
    };
    const std::int64_t samples = sampled_turns(loops_.size(), changes.statements);
    if (!loop.is_unrolled) loops_.push_back({&changes, static_cast<double>(turns)});
    std::int64_t done = 0;
    while (done < turns && (loop.is_unrolled || turns - done <= samples || effort_.steps < warp_.spare_steps))
        take(done++);
    if (done < turns) {
        // One turn of each of some equal stretches. What the turns between them left in registers is not known.
        trace_.is_sampled = trace_.is_sampled || warp_.weight > 0;
        const double outer_weight = turn_weight_;
        const double stretch = static_cast<double>(turns - done) / static_cast<double>(samples);
        turn_weight_ *= stretch;
        for (std::int64_t sample = 0; sample < samples; ++sample) {
            phase_ = std::fmod(phase_ + std::sqrt(7.0), 1.0);
            forget_changes();
            take(done + static_cast<std::int64_t>((static_cast<double>(sample) + phase_) * stretch));
        }
        forget_changes();
        turn_weight_ = outer_weight;
    }
    if (loop.is_unrolled) return;
    loops_.pop_back();
    loaded_.clear();
}

}  // namespace polyc::explanation
