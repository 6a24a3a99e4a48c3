#include "autoschedule/mapping.h"

#include <cmath>

#include "autoschedule/contraction.h"
#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "support/limits.h"

namespace polyc::autoschedule {
namespace {

using ir::Instruction;
using Kind = Mapping::Kind;

/// Below so many iterations, more threads pay better than vectors do.
constexpr double least_for_vectors = 1 << 16;

class Mapper {
  public:
    Mapper(const Analysis& analysis, Span span, const Inames& host, Ambition ambition)
        : analysis_(analysis), span_(span), host_(host), ambition_(ambition), loops_(analysis.loops_in(span, host)) {
        for (std::size_t i = span.first; i < span.end; ++i) members_.push_back(i);
        for (const auto& dependence : analysis.dependences()) {
            const bool is_inside = span.has(dependence.first) && span.has(dependence.second);
            if (is_inside) dependences_.push_back(&dependence);
            if (dependence.is_flow &&
                (!is_inside ||
                 any_of(host, [&](const std::string& loop) { return analysis.crosses(dependence, {}, loop, loop); })) &&
                (span.has(dependence.first) || span.has(dependence.second)))
                lasting_.insert(dependence.variable);
        }
        std::stable_sort(loops_.begin(), loops_.end(),
                         [&](const auto& a, const auto& b) { return trips(a) > trips(b); });
    }

    Mapping run() {
        Inames independent;
        Inames shared;
        for (const auto& loop : loops_) {
            if (!is_independent(loop)) continue;
            independent.push_back(loop);
            if (all_of(members_, [&](std::size_t i) { return has(i, loop); })) shared.push_back(loop);
        }
        consider({});
        for (const auto& loop : independent) consider_points(grid_of(independent, loop));
        if (shared != independent)
            for (const auto& loop : shared) consider_points(grid_of(shared, loop));
        if (ambition_ >= Ambition::Teams) {
            consider_rows(shared.empty() ? shared : grid_of(shared, shared[0]));
            for (const auto& loop : shared) consider_columns(grid_of(shared, loop));
        }
        if (ambition_ >= Ambition::Staging) keep_if_faster(as_contraction(analysis_, span_, host_, shared));
        return best_;
    }

  private:
    bool has(std::size_t instruction, const std::string& loop) const {
        return analysis_.instruction(instruction).has_iname(loop);
    }
    double trips(const std::string& loop) const { return analysis_.trips(span_, loop); }

    /// Whether every thread can run it for itself.
    bool is_repeatable(std::size_t instruction) const {
        return all_of(analysis_.instruction(instruction).targets, [&](const ir::Expr& target) {
            return analysis_.kernel().variable(target->name).is_temporary() && target->args.empty() &&
                   !lasting_.contains(target->name);
        });
    }

    bool is_known_at_launch(const Instruction& instruction, const std::string& loop) const {
        if (instruction.bounds.empty()) return true;
        const Set values = instruction.domain.onto([&](const std::string& name) {
            return name == loop || analysis_.kernel().is_parameter(name) || contains(host_, name);
        });
        const ir::Bounds ends = ir::bounds_of(values, loop);
        return ends.low && ends.high;
    }

    /// Whether its iterations can run in different blocks.
    bool is_independent(const std::string& loop) const {
        AnalysisBudget::check();
        const auto allows = [&](std::size_t i) {
            return has(i, loop) ? is_known_at_launch(analysis_.instruction(i), loop) : is_repeatable(i);
        };
        return all_of(members_, allows) && all_of(dependences_, [&](const Dependence* dependence) {
                   if (!has(dependence->first, loop)) return true;
                   return has(dependence->second, loop) ? !analysis_.crosses(*dependence, host_, loop, loop)
                                                        : !analysis_.holds_within(*dependence, host_);
               });
    }

    /// Whether its iterations can run in different threads, which meet between the turns of the loops around it.
    bool can_be_shared(const std::string& loop) const {
        return all_of(dependences_, [&](const Dependence* dependence) {
            if (!has(dependence->first, loop) || !has(dependence->second, loop)) return true;
            const Inames& nest = analysis_.instruction(dependence->first).inames;
            Inames outer(nest.begin(), std::find(nest.begin(), nest.end(), loop));
            std::erase_if(outer, [&](const std::string& other) { return !has(dependence->second, other); });
            return !analysis_.crosses(*dependence, outer, loop, loop);
        });
    }

    static Inames grid_of(const Inames& candidates, const std::string& first) {
        Inames grid = {first};
        for (const auto& loop : candidates)
            if (grid.size() < 3) add_once(grid, loop);
        return grid;
    }

    double scattered_accesses(const std::string& loop) const {
        double count = 0;
        for (const std::size_t i : members_)
            for (const auto& access : analysis_.array_accesses(i))
                count += analysis_.stride(access, loop) == Stride::Scattered ? 1 : 0;
        return count;
    }

    /// Long loops first. With `is_along_warp`, those with fewer scattered accesses before them.
    Inames choose_team(const Inames& grid, bool is_along_warp) const {
        Inames candidates = loops_;
        std::erase_if(candidates, [&](const auto& loop) {
            return contains(grid, loop) || trips(loop) < 2 || !can_be_shared(loop);
        });
        const auto rank = [&](const std::string& loop) {
            return std::pair(trips(loop) < machine::warp / 2, scattered_accesses(loop));
        };
        if (is_along_warp)
            std::stable_sort(candidates.begin(), candidates.end(),
                             [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
        Inames team;
        for (const auto& loop : candidates) {
            const auto is_taken = [&](std::size_t i) {
                return has(i, loop) && any_of(team, [&](const std::string& other) { return has(i, other); });
            };
            if (!any_of(members_, is_taken)) team.push_back(loop);
        }
        return team;
    }

    /// 1 unless all loops are among `parallel`, and there is much to do.
    std::int64_t lanes_along(const Inames& along, const Inames& parallel) const {
        if (ambition_ < Ambition::Staging ||
            !all_of(loops_, [&](const auto& loop) { return contains(parallel, loop); }))
            return 1;
        std::int64_t widest = 0;
        double most = 0;
        for (const std::size_t i : members_) {
            const Instruction& instruction = analysis_.instruction(i);
            if (!instruction.bounds.empty()) return 1;
            double points = 1;
            for (const auto& loop : instruction.inames) points *= contains(host_, loop) ? 1 : analysis_.trips(i, loop);
            most = std::max(most, points);
            for (const auto& access : analysis_.array_accesses(i))
                if (any_of(along, [&](const auto& loop) { return analysis_.stride(access, loop) == Stride::Unit; }))
                    widest = std::max(widest, analysis_.cell_bytes(access));
        }
        const std::int64_t lanes = widest == 0 || most < least_for_vectors ? 1 : machine::vector_bytes / widest;
        return all_of(along, [&](const auto& loop) { return trips(loop) >= 4.0 * static_cast<double>(lanes); }) ? lanes
                                                                                                                : 1;
    }

    /// Whether it is one assignment that writes along the first loop, and reads along the second.
    bool turns_its_input(const Inames& grid) const {
        if (members_.size() != 1 || !analysis_.instruction(span_.first).predicates.empty()) return false;
        const auto& accesses = analysis_.array_accesses(span_.first);
        return any_of(accesses, [&](const ir::Access& read) { return is_read_across(analysis_, read, grid); }) &&
               any_of(accesses, [&](const ir::Access& write) {
                   return write.is_write && analysis_.stride(write, grid[0]) == Stride::Unit;
               });
    }

    void consider_points(const Inames& grid) {
        const std::int64_t lanes = lanes_along({grid[0]}, grid);
        const std::int64_t needed = power_of_two_above(trips(grid[0]) / static_cast<double>(lanes));
        for (const std::int64_t block : {256, 128, 64, 32}) {
            const std::int64_t x = std::min(needed, grid.size() > 1 && trips(grid[1]) > 1 ? block / 2 : block);
            const std::int64_t y = grid.size() > 1 ? std::min(block / x, power_of_two_above(trips(grid[1]))) : 1;
            consider({Kind::Points, grid, {}, x, y, lanes});
        }
        if (lanes > 1 && grid.size() > 1 && trips(grid[1]) >= machine::warp && turns_its_input(grid))
            keep_if_faster({Kind::Squares,
                            grid,
                            {},
                            8,
                            32,
                            std::min<std::int64_t>(lanes, 8),
                            machine::launch_time + ideal_microseconds(analysis_, span_)});
    }

    double longest(const Inames& team) const {
        double most = 1;
        for (const auto& loop : team) most = std::max(most, trips(loop));
        return most;
    }

    void consider_rows(const Inames& grid) {
        const Inames team = choose_team(grid, true);
        if (team.empty()) return;
        Inames parallel = grid;
        append(parallel, team);
        const std::int64_t lanes = lanes_along(team, parallel);
        const std::int64_t most =
            std::min(limits::threads_per_block, power_of_two_above(longest(team) / static_cast<double>(lanes)));
        for (std::int64_t x = std::min<std::int64_t>(4, most); x <= most; x *= 2) {
            const std::int64_t y =
                grid.empty() || x > machine::warp ? 1 : std::min(128 / x, power_of_two_above(trips(grid[0])));
            consider({Kind::Rows, grid, team, x, y, lanes});
        }
    }

    void consider_columns(const Inames& grid) {
        const Inames team = choose_team(grid, false);
        if (team.empty()) return;
        for (const std::int64_t x : {32, 16, 8})
            for (std::int64_t y = 8; y <= power_of_two_above(longest(team)) && x * y <= limits::threads_per_block;
                 y *= 2)
                consider({Kind::Columns, grid, team, x, y});
    }

    /// How many iterations of a loop one block takes at once.
    static double width_of(const Mapping& mapping, const std::string& loop) {
        const auto is_grid = [&](std::size_t axis) { return axis < mapping.grid.size() && mapping.grid[axis] == loop; };
        const bool is_team = contains(mapping.team, loop);
        const bool is_along_x = mapping.kind == Kind::Rows ? is_team : is_grid(0);
        const bool is_along_y = mapping.kind == Kind::Columns ? is_team : is_grid(mapping.kind == Kind::Rows ? 0 : 1);
        return static_cast<double>(is_along_x ? mapping.x * mapping.lanes : is_along_y ? mapping.y : 1);
    }

    /// What one execution by a warp takes of its multiprocessor.
    double cycles_of(std::size_t instruction, const Mapping& mapping) const {
        const auto lanes = static_cast<double>(mapping.lanes);
        const double along_x = std::min<double>(machine::warp, static_cast<double>(mapping.x));
        const double rows = mapping.kind == Kind::Columns
                                ? machine::warp / along_x
                                : std::min(machine::warp / along_x, static_cast<double>(mapping.y));
        const Inames along = mapping.kind == Kind::Rows ? mapping.team
                             : mapping.grid.empty()     ? Inames()
                                                        : Inames{mapping.grid[0]};
        double cycles = 1;
        for (const auto& access : analysis_.array_accesses(instruction)) {
            Stride stride = Stride::None;
            for (const auto& loop : along) stride = std::max(stride, analysis_.stride(access, loop));
            cycles += rows * (stride == Stride::None ? 1
                              : stride == Stride::Unit
                                  ? std::max(1.0, machine::coalesced_cycles * lanes * along_x / machine::warp)
                                  : along_x * lanes);
        }
        return cycles;
    }

    /// The sum of two limits: the multiprocessors' throughput, and the time that one thread's steps take.
    void consider(Mapping mapping) {
        constexpr double shuffle_cycles = 6;
        double blocks = 1;
        for (const auto& loop : mapping.grid) blocks *= std::ceil(trips(loop) / width_of(mapping, loop));
        double cycles = 0;
        double latency = 0;
        for (const std::size_t i : members_) {
            const Instruction& instruction = analysis_.instruction(i);
            double steps = 1;
            for (const auto& loop : instruction.inames)
                if (!contains(host_, loop) && !contains(mapping.grid, loop))
                    steps *= std::ceil(analysis_.trips(i, loop) / width_of(mapping, loop));
            const bool is_all_reduce = instruction.kind == Instruction::Kind::Finish && !mapping.team.empty();
            cycles += steps * (is_all_reduce ? shuffle_cycles : cycles_of(i, mapping));
            latency += steps * (is_all_reduce                                   ? machine::all_reduce_time
                                : analysis_.array_accesses(i).empty()           ? machine::arithmetic_time
                                : instruction.kind == Instruction::Kind::Update ? machine::reduction_step_time
                                                                                : machine::load_and_store_time);
        }
        const double warps = std::ceil(static_cast<double>(mapping.x * mapping.y) / machine::warp);
        const double turns = std::ceil(blocks / machine::multiprocessors);
        const double resident = std::min(machine::resident_blocks, machine::resident_threads / (warps * machine::warp));
        mapping.microseconds = machine::launch_time + turns * warps * cycles / machine::cycles_per_microsecond +
                               std::max(1.0, turns / resident) * latency;
        keep_if_faster(mapping);
    }

    /// Of two that are close, the earlier is the simpler.
    void keep_if_faster(const Mapping& mapping) {
        constexpr double margin = 0.98;
        if (mapping.microseconds - machine::launch_time < margin * (best_.microseconds - machine::launch_time))
            best_ = mapping;
    }

    const Analysis& analysis_;
    Span span_;
    const Inames& host_;
    Ambition ambition_;
    Inames loops_;  ///< Longest first.
    std::vector<std::size_t> members_;
    std::vector<const Dependence*> dependences_;
    NameSet lasting_;  ///< The variables that bring values into the launch, or take them out.
    Mapping best_;
};

}  // namespace

std::int64_t power_of_two_above(double count) {
    std::int64_t power = 1;
    while (static_cast<double>(power) < count && power < std::int64_t{1} << 40) power *= 2;
    return power;
}

bool is_read_across(const Analysis& analysis, const ir::Access& access, const Inames& grid) {
    const auto is_apart = [&](const ir::Access& other) {
        return &other == &access || other.expr->name != access.expr->name;
    };
    return !access.is_write && all_of(access.expr->args, ir::is_affine) &&
           analysis.stride(access, grid[0]) == Stride::Scattered && analysis.stride(access, grid[1]) == Stride::Unit &&
           all_of(analysis.array_accesses(access.instruction), is_apart);
}

double ideal_microseconds(const Analysis& analysis, Span span) {
    double accesses = 0;
    for (std::size_t i = span.first; i < span.end; ++i) {
        double points = 1;
        for (const auto& loop : analysis.instruction(i).inames) points *= analysis.trips(i, loop);
        accesses += points * static_cast<double>(analysis.array_accesses(i).size());
    }
    return accesses / machine::warp * machine::coalesced_cycles / machine::multiprocessors /
           machine::cycles_per_microsecond;
}

Mapping choose_mapping(const Analysis& analysis, Span span, const Inames& host, Ambition ambition) {
    return Mapper(analysis, span, host, ambition).run();
}

}  // namespace polyc::autoschedule
