#include "codegen/lowering/scans.h"

#include <bit>

#include "codegen/loop_ir/intrinsics.h"
#include "codegen/lowering/instructions.h"
#include "ir/types/combiners.h"
#include "schedule/block_scans.h"
#include "support/integers.h"

namespace polyc::codegen {
namespace {

/// Lanes scan within a team, which is a warp or a part of one. Teams then pass their totals through shared memory.
class ScanLowering {
  public:
    ScanLowering(const ir::Instruction& finish, Tuple own, const Scope& scope)
        : finish_(finish),
          own_(std::move(own)),
          scope_(scope),
          state_(scope.state()),
          group_(thread_group(state_, own_[0]->name)) {
        const bool can_shuffle = group_.stride == 1 && !state_.program.specialization.target.is_cpu();
        if (can_shuffle && group_.threads % warp_size == 0) width_ = warp_size;
        if (can_shuffle && group_.threads < warp_size && is_power_of_two(group_.threads)) width_ = group_.threads;
        for (const auto& cell : own_)
            nothing_.push_back(state_.typer.start_value(finish, nothing_.size(), type_of(cell)));
    }

    Block run(const Tuple& total) {
        Sums sums{nothing_, own_};
        if (width_ > 1) {
            lane_ = index("lane", make(Op::Modulo, {group_.member, ir::integer(width_)}));
            const Tuple scanned = scan_lanes(own_, width_);
            sums = {before(scanned, lane_), shuffled("total", scanned, ir::integer(width_ - 1))};
        }
        const Sums teams = group_.threads > width_ ? scan_teams(sums.total) : Sums{{}, sums.total};
        append(block_, assigned(total, teams.total));
        if (finish_.step().is_scan)
            append(block_, teams.before.empty() ? assigned(own_, sums.before)
                                                : combine(finish_, own_, teams.before, sums.before, state_));
        // The next turn of a loop writes the scratch again.
        if (group_.threads > width_ && scope_.is_in_loop()) block_.push_back({Barrier{}});
        return std::move(block_);
    }

  private:
    struct Sums {
        Tuple before;  ///< Only a scan needs it.
        Tuple total;
    };

    Expr index(const std::string& name, const Expr& value) {
        Expr cell = local_cell(state_.new_name(name), Type::I32);
        block_.push_back({Declare{{cell->name, Type::I32}, value}});
        return cell;
    }

    Tuple from_lane(Tuple values, const Expr& lane) const {
        for (auto& value : values)
            value = intrinsic(Intrinsic::Shuffle,
                              {value, lane, ir::integer(width_), ir::integer(state_.function.launch.block_size())},
                              value->type);
        return values;
    }

    Tuple shuffled(const std::string& name, const Tuple& values, const Expr& lane) {
        return declared(name, from_lane(values, lane), block_, state_);
    }

    /// Each of the first `lanes` lanes gets the reduction up to and including its own value.
    Tuple scan_lanes(const Tuple& values, std::int64_t lanes) {
        Tuple scanned = declared("scanned", values, block_, state_);
        const std::string stage = state_.new_name("stage");
        const Expr step = make(Op::ShiftLeft, {ir::integer(1), ir::variable(stage)});
        Block body;
        const Tuple earlier = declared("earlier", from_lane(scanned, lane_ - step), body, state_);
        append(body,
               branch(make(Op::GreaterEqual, {lane_, step}), combine(finish_, scanned, earlier, scanned, state_)));
        const auto stages = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(lanes - 1)));
        block_.push_back({For{stage, ir::integer(0), ir::integer(stages), true, std::move(body)}});
        return scanned;
    }

    /// The reduction of the lanes below `lane`.
    Tuple before(const Tuple& scanned, const Expr& lane) {
        if (!finish_.step().is_scan) return {};
        Tuple result = shuffled("before", scanned, lane - ir::integer(1));
        append(block_, branch(make(Op::Equal, {lane, ir::integer(0)}), assigned(result, nothing_)));
        return result;
    }

    Sums scan_teams(const Tuple& team_total) {
        const std::int64_t teams = group_.threads / width_;
        const Expr team =
            index("team", width_ > 1 ? make(Op::FloorDivide, {group_.member, ir::integer(width_)}) : group_.member);
        // Neighbouring threads get neighbouring cells.
        const auto in_order = [&](auto of_group, auto of_team) {
            return group_.stride == 1 ? std::vector{of_group, of_team} : std::vector{of_team, of_group};
        };
        std::vector<Storage> scratch;
        for (const auto& cell : own_)
            scratch.push_back(
                {state_.new_name(cell->name + "_partials"), type_of(cell), in_order(group_.groups, teams)});
        append(state_.function.shared, scratch);
        const auto total_of = [&](const Expr& which) {
            return mapped(scratch, [&](const Storage& array) {
                return local_cell(array.name, array.type, in_order(group_.group, which));
            });
        };
        append(block_, branch(width_ > 1 ? make(Op::Equal, {lane_, ir::integer(0)}) : ir::boolean(true),
                              assigned(total_of(team), team_total)));
        block_.push_back({Barrier{}});
        if (width_ > 1) {
            const Tuple scanned = scan_lanes(total_of(make(Op::Minimum, {lane_, ir::integer(teams - 1)})), teams);
            return {before(scanned, team), shuffled("total", scanned, ir::integer(teams - 1))};
        }
        Sums sums{declared("before", finish_.step().is_scan ? nothing_ : Tuple(), block_, state_),
                  declared("total", nothing_, block_, state_)};
        const Expr other = ir::variable(state_.new_name("other"));
        Block body = branch(make(Op::Equal, {other, team}), assigned(sums.before, sums.total));
        append(body, combine(finish_, sums.total, sums.total, total_of(other), state_));
        block_.push_back({For{other->name, ir::integer(0), ir::integer(teams), false, std::move(body)}});
        return sums;
    }

    const ir::Instruction& finish_;
    Tuple own_;
    const Scope& scope_;
    FunctionState& state_;
    ThreadGroup group_;
    std::int64_t width_ = 1;  ///< Of a team.
    Expr lane_;
    Tuple nothing_;
    Block block_;
};

}  // namespace

Tuple declared(const std::string& base, const Tuple& values, Block& block, FunctionState& state) {
    Tuple cells;
    for (const auto& value : values) {
        cells.push_back(local_cell(state.new_name(base), type_of(value)));
        block.push_back({Declare{{cells.back()->name, type_of(value)}, value}});
    }
    return cells;
}

ThreadGroup thread_group(const FunctionState& state, const std::string& accumulator) {
    return thread_group(state, state.plan.reduction_axes(accumulator));
}

ThreadGroup thread_group(const FunctionState& state, const std::vector<std::size_t>& axes) {
    const schedule::Launch& launch = state.function.launch;
    ThreadGroup result;
    for (std::size_t axis = 0; axis < 3; ++axis) {
        if (launch.threads(axis) == 1) continue;
        const bool is_reduced = contains(axes, axis);
        if (is_reduced) result.stride = result.threads == 1 || result.stride == result.groups ? result.groups : 0;
        auto [index, count] =
            is_reduced ? std::tie(result.member, result.threads) : std::tie(result.group, result.groups);
        index = ir::integer(count) * ir::variable(axis_index(schedule::first_thread_axis + axis)) + index;
        count *= launch.threads(axis);
    }
    return result;
}

Block lower_scan(const ir::Instruction& finish, const std::vector<Expr>& cells, const Scope& scope) {
    if (!finish.step().is_scan)
        return thread_group(scope.state(), cells[0]->name).threads == 1 ? Block()
                                                                        : ScanLowering(finish, cells, scope).run(cells);
    const auto middle = cells.begin() + std::ssize(cells) / 2;
    if (!schedule::scanned_grid_axes(scope.state().plan, cells[0]->name).empty())
        return lower_block_scan(finish, {cells.begin(), middle}, scope);
    return ScanLowering(finish, {cells.begin(), middle}, scope).run({middle, cells.end()});
}

Block assigned(const Tuple& targets, const Tuple& values) {
    Block block;
    for (std::size_t i = 0; i < targets.size(); ++i) block.push_back({Assign{targets[i], values[i]}});
    return block;
}

Block combine(const ir::Instruction& instruction, const Tuple& targets, const Tuple& left, const Tuple& right,
              FunctionState& state) {
    Tuple results = combined(instruction, left, right);
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = state.typer.value_as(results[i], type_of(targets[i]));
    Block block;
    append(block, assigned(targets, results.size() == 1 ? results : declared("combined", results, block, state)));
    return block;
}

}  // namespace polyc::codegen
