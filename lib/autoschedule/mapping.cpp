#include "autoschedule/mapping.h"

#include <cmath>

#include "autoschedule/recipes/contraction.h"
#include "autoschedule/recipes/cores.h"
#include "autoschedule/recipes/tensor_products.h"
#include "autoschedule/recipes/window_products.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

using Kind = Mapping::Kind;

/// Below so many iterations, more threads pay better than vectors do.
constexpr double least_for_vectors = 1 << 16;

class Mapper {
  public:
    Mapper(const Parallelism& launch, Ambition ambition)
        : launch_(launch), analysis_(launch.analysis()), span_(launch.span()), ambition_(ambition) {}

    Mapping run() {
        const Inames& independent = launch_.independent();
        const Inames& outermost = launch_.outermost();
        consider({});
        for (const auto& loop : independent) consider_points(grid_of(independent, loop));
        if (outermost != independent)
            for (const auto& loop : outermost) consider_points(grid_of(outermost, loop));
        if (ambition_ >= Ambition::Teams) {
            consider_rows(outermost.empty() ? outermost : grid_of(outermost, outermost[0]));
            for (const auto& loop : outermost) consider_columns(grid_of(outermost, loop));
        }
        if (ambition_ >= Ambition::Staging) {
            consider_blocks(outermost);
            keep_if_faster(as_contraction(analysis_, span_, launch_.host(), outermost));
        }
        if (ambition_ >= Ambition::TensorCores) {
            keep_if_faster(as_tensor_product(analysis_, span_, launch_.host(), outermost));
            if (best_.kind != Kind::TensorCores)
                keep_if_faster(as_window_product(analysis_, span_, launch_.host(), outermost));
        }
        return best_;
    }

  private:
    double trips(const std::string& loop) const { return analysis_.trips(span_, loop); }

    static Inames grid_of(const Inames& candidates, const std::string& first) {
        Inames grid = {first};
        for (const auto& loop : candidates)
            if (grid.size() < 3) add_once(grid, loop);
        return grid;
    }

    /// Long loops first. With `is_along_warp`, those with fewer scattered accesses before them.
    Inames choose_team(const Inames& grid, bool is_along_warp) const {
        Inames candidates = filtered(launch_.loops(), [&](const auto& loop) {
            return !contains(grid, loop) && trips(loop) >= 2 && launch_.can_be_shared(loop);
        });
        const auto rank = [&](const std::string& loop) {
            return std::pair(2 * trips(loop) < warp_size, launch_.count_accesses(loop, Stride::Scattered));
        };
        if (is_along_warp)
            std::stable_sort(candidates.begin(), candidates.end(),
                             [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
        return launch_.one_for_each_instruction(candidates);
    }

    /// 1 unless all loops are among `parallel`, and there is much to do.
    std::int64_t lanes_along(const Inames& along, const Inames& parallel) const {
        if (ambition_ < Ambition::Staging ||
            !all_of(launch_.loops(), [&](const auto& loop) { return contains(parallel, loop); }))
            return 1;
        std::int64_t widest = 0;
        double most = 0;
        for (const std::size_t i : launch_.members()) {
            const Instruction& instruction = analysis_.instruction(i);
            if (!instruction.bounds.empty()) return 1;
            double points = 1;
            for (const auto& loop : instruction.inames)
                points *= contains(launch_.host(), loop) ? 1 : analysis_.trips(i, loop);
            most = std::max(most, points);
            for (const auto& access : analysis_.array_accesses(i))
                if (any_of(along, [&](const auto& loop) { return analysis_.stride(access, loop) == Stride::Unit; }))
                    widest = std::max(widest, analysis_.cell_bytes(access));
        }
        const std::int64_t lanes = widest == 0 || most < least_for_vectors ? 1 : gpu_vector_bytes / widest;
        return all_of(along, [&](const auto& loop) { return trips(loop) >= 4.0 * static_cast<double>(lanes); }) ? lanes
                                                                                                                : 1;
    }

    /// Whether it is one assignment that writes along the first loop, and reads along the second.
    bool turns_its_input(const Inames& grid) const {
        if (launch_.members().size() != 1 || !analysis_.instruction(span_.first).predicates.empty()) return false;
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
        if (lanes > 1 && grid.size() > 1 && trips(grid[1]) >= warp_size && turns_its_input(grid))
            keep_if_faster({Kind::Squares,
                            grid,
                            {},
                            8,
                            32,
                            std::min<std::int64_t>(lanes, 8),
                            gpu_costs.launch_time + ideal_microseconds(analysis_, span_)});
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
        const std::int64_t most = std::min(analysis_.calls().target.most_threads(),
                                           power_of_two_above(longest(team) / static_cast<double>(lanes)));
        for (std::int64_t x = std::min<std::int64_t>(4, most); x <= most; x *= 2) {
            const std::int64_t y =
                grid.empty() || x > warp_size ? 1 : std::min(128 / x, power_of_two_above(trips(grid[0])));
            consider({Kind::Rows, grid, team, x, y, lanes});
        }
    }

    /// For one reduction with too few results to fill the GPU.
    void consider_blocks(const Inames& grid) {
        constexpr std::int64_t threads = 256;
        constexpr double least_steps = 8;
        const Inames team = choose_team(grid, true);
        const auto is_update = [&](std::size_t i) {
            return analysis_.instruction(i).kind == Instruction::Kind::Update;
        };
        const auto is_plain_part = [&](std::size_t i) {
            const Instruction& part = analysis_.instruction(i);
            return part.statement_id() == analysis_.instruction(span_.first).statement_id() && part.bounds.empty() &&
                   launch_.has(i, team[0]) == is_update(i);
        };
        if (team.size() != 1 || grid.size() > 2 || !launch_.host().empty() ||
            !all_of(launch_.members(), is_plain_part) ||
            std::count_if(launch_.members().begin(), launch_.members().end(), is_update) != 1 ||
            launch_.count_accesses(team[0], Stride::Scattered) > 0)
            return;
        Inames parallel = grid;
        parallel.push_back(team[0]);
        const std::int64_t lanes = lanes_along(team, parallel);
        double results = 1;
        for (const auto& loop : grid) results *= trips(loop);
        const double filling = gpu_costs.multiprocessors * gpu_costs.resident_threads / threads / results;
        const auto blocks = static_cast<std::int64_t>(
            std::min(filling, trips(team[0]) / least_steps / static_cast<double>(threads * lanes)));
        if (blocks < 4 || results > gpu_costs.multiprocessors / 2) return;
        const double busy = std::min(1.0, static_cast<double>(blocks) * results / gpu_costs.multiprocessors);
        keep_if_faster({Kind::Blocks, grid, team, threads, blocks, lanes,
                        3 * gpu_costs.launch_time + ideal_microseconds(analysis_, span_) / busy});
    }

    void consider_columns(const Inames& grid) {
        const Inames team = choose_team(grid, false);
        if (team.empty()) return;
        for (const std::int64_t x : {32, 16, 8})
            for (std::int64_t y = 8;
                 y <= power_of_two_above(longest(team)) && x * y <= analysis_.calls().target.most_threads(); y *= 2)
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
        const double along_x = std::min<double>(warp_size, static_cast<double>(mapping.x));
        const double rows = mapping.kind == Kind::Columns
                                ? warp_size / along_x
                                : std::min(warp_size / along_x, static_cast<double>(mapping.y));
        const Inames along = mapping.kind == Kind::Rows ? mapping.team
                             : mapping.grid.empty()     ? Inames()
                                                        : Inames{mapping.grid[0]};
        double cycles = 1;
        for (const auto& access : analysis_.array_accesses(instruction)) {
            Stride stride = Stride::None;
            for (const auto& loop : along) stride = std::max(stride, analysis_.stride(access, loop));
            cycles += rows * (stride == Stride::None ? 1
                              : stride == Stride::Unit
                                  ? std::max(1.0, gpu_costs.coalesced_cycles * lanes * along_x / warp_size)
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
        for (const std::size_t i : launch_.members()) {
            const Instruction& instruction = analysis_.instruction(i);
            double steps = 1;
            for (const auto& loop : instruction.inames)
                if (!contains(launch_.host(), loop) && !contains(mapping.grid, loop))
                    steps *= std::ceil(analysis_.trips(i, loop) / width_of(mapping, loop));
            const bool is_all_reduce = instruction.kind == Instruction::Kind::Finish && !mapping.team.empty();
            cycles += steps * (is_all_reduce ? shuffle_cycles : cycles_of(i, mapping));
            latency += steps * (is_all_reduce                                   ? gpu_costs.all_reduce_time
                                : analysis_.array_accesses(i).empty()           ? gpu_costs.arithmetic_time
                                : instruction.kind == Instruction::Kind::Update ? gpu_costs.reduction_step_time
                                                                                : gpu_costs.load_and_store_time);
        }
        const double warps = std::ceil(static_cast<double>(mapping.x * mapping.y) / warp_size);
        const double turns = std::ceil(blocks / gpu_costs.multiprocessors);
        const double resident = std::min(gpu_costs.resident_blocks, gpu_costs.resident_threads / (warps * warp_size));
        mapping.microseconds = gpu_costs.launch_time + turns * warps * cycles / gpu_costs.cycles_per_microsecond +
                               std::max(1.0, turns / resident) * latency;
        keep_if_faster(mapping);
    }

    /// Of two that are close, the earlier is the simpler.
    void keep_if_faster(const Mapping& mapping) {
        constexpr double margin = 0.98;
        if (mapping.microseconds - gpu_costs.launch_time < margin * (best_.microseconds - gpu_costs.launch_time))
            best_ = mapping;
    }

    const Parallelism& launch_;
    const Analysis& analysis_;
    Span span_;
    Ambition ambition_;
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
    return accesses / warp_size * gpu_costs.coalesced_cycles / gpu_costs.multiprocessors /
           gpu_costs.cycles_per_microsecond;
}

Mapping choose_mapping(const Analysis& analysis, Span span, const Inames& host, Ambition ambition) {
    const Parallelism launch(analysis, span, host);
    return analysis.calls().target.is_cpu() ? map_to_cores(launch, ambition) : Mapper(launch, ambition).run();
}

}  // namespace polyc::autoschedule
