// Which launches and warps to follow, and how many others each stands for.

#include "explain/tracing/trace.h"

#include <cmath>

#include "domain/budget.h"
#include "driver/launch/compiled.h"
#include "explain/tracing/warp.h"
#include "support/integers.h"

namespace polyc::explanation {
namespace {

/// For one function, in operations of a warp.
constexpr double step_budget = 1e6;
constexpr double most_launches = 32;
constexpr std::int64_t most_pilot_warps = 16;
constexpr double most_sampled_warps = 4096;

/// The blocks of a sequence that covers the grid evenly, however soon it is cut off.
driver::Grid spread_block(const driver::Grid& grid, std::int64_t number) {
    const std::array<double, 3> strides = {(std::sqrt(5.0) - 1) / 2, std::sqrt(2.0) - 1, std::sqrt(3.0) - 1};
    driver::Grid block = {};
    for (std::size_t axis = 0; axis < block.size(); ++axis)
        block[axis] = static_cast<std::int64_t>(std::fmod(0.5 + static_cast<double>(number) * strides[axis], 1.0) *
                                                static_cast<double>(grid[axis]));
    return block;
}

driver::Grid grid_at(const schedule::Launch& launch, const ir::Values& sizes) {
    driver::Grid grid = {};
    for (std::size_t axis = 0; axis < grid.size(); ++axis)
        grid[axis] = std::max<std::int64_t>(evaluate(launch.extents[axis], sizes).value_or(0), 0);
    return grid;
}

/// The launch stands for `weight` of them, and has the `share` of the budget.
void trace_launch(WarpTracer& tracer, const schedule::Launch& launch, const ir::Values& sizes, double weight,
                  double share, Trace& trace) {
    const driver::Grid grid = grid_at(launch, sizes);
    const double blocks = block_count(grid);
    if (blocks == 0) return;
    const std::int64_t warps = ceil_divide(launch.block_size(), warp_size);
    const double all_warps = blocks * static_cast<double>(warps);
    const double budget = step_budget * share;

    // A few warps that count for nothing show what following one takes.
    Effort pilot;
    std::int64_t pilots = 0;
    for (; pilots < most_pilot_warps && pilot.steps < budget / 4; ++pilots) {
        const Effort effort = tracer.follow({&sizes, spread_block(grid, pilots), pilots % warps, 0, 0});
        pilot = {pilot.steps + effort.steps, pilot.full_steps + effort.full_steps};
    }
    const bool can_follow_all = pilot.full_steps / static_cast<double>(pilots) * all_warps <= budget;
    const double affordable = std::clamp(budget * static_cast<double>(pilots) / pilot.steps, 1.0, most_sampled_warps);
    double spare = can_follow_all ? 2 * budget : 0;
    const auto follow_block = [&](const driver::Grid& block) {
        for (std::int64_t warp = 0; warp < warps; ++warp)
            spare -= tracer.follow({&sizes, block, warp, weight, spare}).steps;
    };
    if (can_follow_all || all_warps <= affordable || blocks <= 2) {
        for (std::int64_t i = 0; i < static_cast<std::int64_t>(blocks); ++i)
            follow_block({i % grid[0], i / grid[0] % grid[1], i / grid[0] / grid[1]});
        return;
    }

    // The first and the last block often run code that no other does.
    trace.is_sampled = true;
    const std::array<driver::Grid, 2> ends = {driver::Grid{}, {grid[0] - 1, grid[1] - 1, grid[2] - 1}};
    for (const auto& block : ends) follow_block(block);
    const auto rounds = static_cast<std::int64_t>(std::ceil(affordable / static_cast<double>(warps)));
    for (std::int64_t number = 0, taken = 0; taken < rounds * warps; ++number)
        if (const driver::Grid block = spread_block(grid, number); !contains(ends, block))
            tracer.follow({&sizes, block, taken++ % warps, weight * (blocks - 2) / static_cast<double>(rounds), 0});
}

}  // namespace

double AccessTrace::bytes() const {
    double total = 0;
    for (const auto& entry : bytes_by_width) total += entry.second;
    return total;
}

std::int64_t AccessTrace::width() const {
    const auto most = std::max_element(bytes_by_width.begin(), bytes_by_width.end(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    return most == bytes_by_width.end() ? 0 : most->first;
}

std::vector<Trace> trace_program(const codegen::Program& program, const ir::Values& sizes) {
    std::vector<Trace> traces(program.functions.size());
    ir::Values values = sizes;
    driver::for_each_launch(program.steps, values, [&](std::size_t function) {
        Trace& trace = traces[function];
        const driver::Grid grid = grid_at(program.functions[function].launch, values);
        trace.launches += 1;
        trace.blocks += block_count(grid);
        if (block_count(grid) > block_count(trace.largest_grid)) trace.largest_grid = grid;
    });

    // The middle launch of each of some equal stretches stands for its stretch.
    std::vector<double> seen(traces.size());
    std::vector<std::vector<ir::Values>> chosen(traces.size());
    driver::for_each_launch(program.steps, values, [&](std::size_t function) {
        const double stretch = std::max(1.0, traces[function].launches / most_launches);
        if (++seen[function] > (static_cast<double>(chosen[function].size()) + 0.5) * stretch)
            chosen[function].push_back(values);
    });

    for (std::size_t function = 0; function < traces.size(); ++function) {
        const AnalysisBudget budget;
        Trace& trace = traces[function];
        const auto count = static_cast<double>(chosen[function].size());
        trace.is_sampled = count < trace.launches;
        WarpTracer tracer(program, program.functions[function], trace);
        for (const auto& launch_sizes : chosen[function])
            trace_launch(tracer, program.functions[function].launch, launch_sizes, trace.launches / count, 1 / count,
                         trace);
        std::erase_if(trace.accesses, [](const AccessTrace& access) { return access.requests == 0; });
        std::erase_if(trace.branches, [](const BranchTrace& branch) {
            return branch.runs == 0 || (branch.divergent_runs == 0 && !branch.depends_on_data);
        });
    }
    return traces;
}

}  // namespace polyc::explanation
