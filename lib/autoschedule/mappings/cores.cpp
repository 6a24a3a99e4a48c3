// A launch on a CPU: `x` iterations of the grid loop at a time on a core, and the team's loops in SIMD registers.

#include "autoschedule/mappings/cores.h"

#include <cmath>

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {
namespace {

/// So many independent chains hide the latency of arithmetic.
constexpr std::int64_t registers_at_once = 4;

/// Whether each access runs along it or stays put, and lanes can take it without changing the order of other loops.
bool suits_lanes(const Parallelism& launch, const std::string& loop) {
    const auto allows = [&](std::size_t i) {
        const ir::Instruction& instruction = launch.analysis().instruction(i);
        return !launch.has(i, loop) || (instruction.bounds.empty() && !instruction.assignment().is_atomic &&
                                        (instruction.inames.back() == loop || contains(launch.outermost(), loop)));
    };
    return launch.count_accesses(loop, Stride::Scattered) == 0 && launch.count_accesses(loop, Stride::Unit) > 0 &&
           all_of(launch.members(), allows) && launch.can_be_shared(loop);
}

double microseconds_of(const Parallelism& launch, const Shape& shape, double lanes_in_register) {
    const Analysis& analysis = launch.analysis();
    double work = 0;
    for (const std::size_t i : launch.members()) {
        Inames loops = analysis.loops_in({i, i + 1}, launch.host());
        double steps = 1;
        for (const auto& loop : loops) steps *= analysis.trips(i, loop);
        const bool is_simd = any_of(loops, [&](const std::string& loop) { return contains(shape.team, loop); });
        std::erase_if(loops, [&](const std::string& loop) { return contains(shape.grid, loop); });
        double time = cpu::access_time;
        for (const auto& access : analysis.array_accesses(i))
            time += !is_simd && !loops.empty() && analysis.stride(access, loops.back()) == Stride::Scattered
                        ? cpu::scattered_access_time
                        : cpu::access_time;
        work += steps * time / (is_simd ? lanes_in_register : 1);
    }
    if (shape.grid.empty()) return cpu::call_time + work;
    return cpu::fork_time +
           work / std::min(cpu::cores, std::ceil(launch.trips(shape.grid[0]) / static_cast<double>(shape.x)));
}

void write_for_cores(const Site& site, const Shape& shape) {
    Draft& draft = site.draft();
    if (!shape.grid.empty() || !shape.team.empty()) site.describe("cores and SIMD lanes");
    const Literal over_cores = named("outer_tag", "g.0");
    for (const auto& loop : shape.team) {
        std::vector<Literal> arguments = {loop, shape.lanes, over_cores, named("inner_tag", "vec")};
        if (!contains(shape.grid, loop)) arguments.erase(arguments.begin() + 2);
        draft.call("split_iname", arguments);
    }
    for (const auto& loop : shape.grid) {
        if (contains(shape.team, loop)) continue;
        if (shape.x > 1) {
            draft.call("split_iname", {loop, shape.x, over_cores});
        } else {
            draft.call("tag_inames", {loop + ":g.0"});
        }
    }
}

}  // namespace

void offer_cores(const Parallelism& launch, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    std::int64_t widest = 4;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i)) widest = std::max(widest, analysis.cell_bytes(access));
    const std::int64_t lanes = std::max<std::int64_t>(1, analysis.calls().target.vector_bytes() / widest);
    const auto offer = [&](const Shape& shape) {
        offers.push_back(
            {.family = cat("{}{}", shape.grid.empty() ? "one core" : "cores", shape.team.empty() ? "" : " with lanes"),
             .write = [shape](const Site& site) { write_for_cores(site, site.renamed(shape)); },
             .microseconds = microseconds_of(launch, shape, static_cast<double>(lanes))});
    };

    const std::int64_t at_once = lanes * registers_at_once;
    std::vector<Inames> teams = {launch.one_for_each_instruction(filtered(launch.loops(), [&](const std::string& loop) {
        return launch.trips(loop) >= static_cast<double>(2 * at_once) && suits_lanes(launch, loop);
    }))};
    add_once(teams, {});
    for (const Inames& team : teams) {
        offer({.team = team, .lanes = at_once});
        // From the outside in, since of equals the first is kept.
        for (const auto& loop : analysis.loops_in(launch.span(), launch.host())) {
            if (!contains(launch.outermost(), loop)) continue;
            // Cores should not write into the same cache line.
            const bool is_along_rows = any_of(launch.members(), [&](std::size_t i) {
                return any_of(analysis.array_accesses(i), [&](const ir::Access& access) {
                    return access.is_write && analysis.stride(access, loop) == Stride::Unit;
                });
            });
            offer({.grid = {loop},
                   .team = team,
                   .x = is_along_rows || contains(team, loop) ? at_once : 1,
                   .lanes = at_once});
        }
    }
}

}  // namespace polyc::autoschedule
