#include "autoschedule/recipes/cores.h"

#include <cmath>

namespace polyc::autoschedule {
namespace {

// A rough CPU. Times are in microseconds.
constexpr double cores = 8;
constexpr double call_time = 0.05;
constexpr double fork_time = 3;
constexpr double access_time = 0.0005;
constexpr double scattered_access_time = 0.004;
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

double microseconds_of(const Parallelism& launch, const Mapping& mapping, double lanes_in_register) {
    const Analysis& analysis = launch.analysis();
    double work = 0;
    for (const std::size_t i : launch.members()) {
        Inames loops = analysis.loops_in({i, i + 1}, launch.host());
        double steps = 1;
        for (const auto& loop : loops) steps *= analysis.trips(i, loop);
        const bool is_simd = any_of(loops, [&](const std::string& loop) { return contains(mapping.team, loop); });
        std::erase_if(loops, [&](const std::string& loop) { return contains(mapping.grid, loop); });
        double time = access_time;
        for (const auto& access : analysis.array_accesses(i))
            time += !is_simd && !loops.empty() && analysis.stride(access, loops.back()) == Stride::Scattered
                        ? scattered_access_time
                        : access_time;
        work += steps * time / (is_simd ? lanes_in_register : 1);
    }
    if (mapping.grid.empty()) return call_time + work;
    return fork_time +
           work / std::min(cores, std::ceil(launch.trips(mapping.grid[0]) / static_cast<double>(mapping.x)));
}

}  // namespace

Mapping map_to_cores(const Parallelism& launch, Ambition ambition) {
    const Analysis& analysis = launch.analysis();
    std::int64_t widest = 4;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i)) widest = std::max(widest, analysis.cell_bytes(access));
    const std::int64_t lanes = std::max<std::int64_t>(1, analysis.calls().target.vector_bytes() / widest);

    Mapping mapping{.kind = Mapping::Kind::Cores, .lanes = lanes * registers_at_once};
    const Inames candidates = filtered(launch.loops(), [&](const std::string& loop) {
        return ambition >= Ambition::Staging && launch.trips(loop) >= static_cast<double>(2 * mapping.lanes) &&
               suits_lanes(launch, loop);
    });
    mapping.team = launch.one_for_each_instruction(candidates);
    mapping.microseconds = microseconds_of(launch, mapping, static_cast<double>(lanes));

    Mapping best = mapping;
    // From the outside in, since of equals the first is kept.
    for (const auto& loop : analysis.loops_in(launch.span(), launch.host())) {
        if (!contains(launch.outermost(), loop)) continue;
        // Cores should not write into the same cache line.
        const bool is_along_rows = any_of(launch.members(), [&](std::size_t i) {
            return any_of(analysis.array_accesses(i), [&](const ir::Access& access) {
                return access.is_write && analysis.stride(access, loop) == Stride::Unit;
            });
        });
        mapping.grid = {loop};
        mapping.x = is_along_rows || contains(mapping.team, loop) ? mapping.lanes : 1;
        mapping.microseconds = microseconds_of(launch, mapping, static_cast<double>(lanes));
        if (mapping.microseconds < best.microseconds) best = mapping;
    }
    return best;
}

void write_for_cores(Draft& draft, const Mapping& mapping) {
    const Literal over_cores = named("outer_tag", "g.0");
    for (const auto& loop : mapping.team) {
        std::vector<Literal> arguments = {loop, mapping.lanes, over_cores, named("inner_tag", "vec")};
        if (!contains(mapping.grid, loop)) arguments.erase(arguments.begin() + 2);
        draft.call("split_iname", arguments);
    }
    for (const auto& loop : mapping.grid) {
        if (contains(mapping.team, loop)) continue;
        if (mapping.x > 1) {
            draft.call("split_iname", {loop, mapping.x, over_cores});
        } else {
            draft.call("tag_inames", {loop + ":g.0"});
        }
    }
}

}  // namespace polyc::autoschedule
