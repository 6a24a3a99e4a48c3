#include "autoschedule/mappings/sharing/sharing.h"

#include <cmath>

#include "ir/types/combiners.h"

namespace polyc::autoschedule {
namespace {

// The launch that combines parts has so many columns in a block, and so many threads for each.
constexpr std::int64_t merged_columns = 16;
constexpr std::int64_t merging_threads = 32;

}  // namespace

std::ptrdiff_t count_reductions(const Parallelism& launch) {
    return std::ranges::count_if(launch.members(), [&](std::size_t i) {
        return launch.analysis().instruction(i).kind == Instruction::Kind::Update;
    });
}

bool has_clusters(const Analysis& analysis) {
    const Target& target = analysis.calls().target;
    return target.has(Feature::Cluster) && !target.is_portable();
}

double threads_of(const Card& card) {
    return static_cast<double>(card.multiprocessors * card.warps * warp_size);
}

double bytes_of(const Analysis& analysis, Span span, bool is_written) {
    std::map<std::string, double> arrays;
    for (std::size_t i = span.first; i < span.end; ++i) {
        for (const auto& access : analysis.array_accesses(i)) {
            if (access.is_write != is_written) continue;
            auto bytes = static_cast<double>(analysis.cell_bytes(access));
            for (const auto& loop : analysis.instruction(i).inames)
                if (analysis.stride(access, loop) != Stride::None) bytes *= analysis.trips(i, loop);
            double& most = arrays[access.expr->name];
            most = std::max(most, std::min(bytes, analysis.array_bytes(access.expr->name)));
        }
    }
    double total = 0;
    for (const auto& entry : arrays) total += entry.second;
    return total;
}

bool blocks_can_share(const Parallelism& launch, const Inames& grid, const Inames& loops) {
    const Analysis& analysis = launch.analysis();
    const auto loop_of = [&](std::size_t i) {
        const auto found = std::ranges::find_if(loops, [&](const std::string& loop) { return launch.has(i, loop); });
        return found == loops.end() ? std::string() : *found;
    };
    Inames around = launch.host();
    append(around, grid);
    const auto is_harmless = [&](const Dependence& dependence) {
        if (!launch.span().has(dependence.first) || !launch.span().has(dependence.second)) return true;
        const ir::Variable& variable = analysis.kernel().variable(dependence.variable);
        const std::string from = loop_of(dependence.first);
        const std::string to = loop_of(dependence.second);
        if (variable.is_temporary() && variable.shape.empty() &&
            (from.empty() || variable.role == ir::Variable::Role::Accumulator))
            return true;
        return from.empty() || to.empty() ? !analysis.holds_within(dependence, around)
                                          : !analysis.crosses(dependence, around, from, to);
    };
    const auto takes_any_order = [&](std::size_t i) {
        return is_commutative(analysis.instruction(i)) && !analysis.instruction(i).step().is_scan;
    };
    return all_of(launch.members(), takes_any_order) && all_of(analysis.dependences(), is_harmless);
}

bool can_end_launch_within(const Parallelism& launch, const Inames& grid, const Inames& shared) {
    const Analysis& analysis = launch.analysis();
    const auto is_outside = [&](const std::string& loop) {
        return contains(grid, loop) || contains(launch.host(), loop);
    };
    const auto is_shared = [&](const std::string& loop) { return contains(shared, loop); };
    const auto is_neighbour = [&](const Instruction& other) {
        return other.has_iname(launch.host().back()) &&
               other.statement_id() != analysis.instruction(launch.span().first).statement_id();
    };
    return (launch.host().empty() || any_of(analysis.kernel().instructions, is_neighbour)) &&
           all_of(launch.members(), [&](std::size_t i) {
               const Instruction& one = analysis.instruction(i);
               return one.kind != Instruction::Kind::Start || all_of(one.inames, is_outside) ||
                      any_of(one.inames, is_shared);
           });
}

Load in_blocks(Load load, double factor) {
    load.blocks *= factor;
    load.cache_bytes /= factor;
    load.cycles /= factor;
    load.chain_microseconds = std::max(load.chain_microseconds / factor, latencies::memory);
    return load;
}

Load with_exchanges(Load load, const Parallelism& launch) {
    constexpr double exchange = 0.5;
    const Analysis& analysis = launch.analysis();
    Inames around = launch.host();
    append(around, launch.outermost());
    for (const std::size_t i : launch.members())
        if (analysis.instruction(i).kind == Instruction::Kind::Finish)
            load.chain_microseconds += std::min(analysis.points(i, around), 64.0) * exchange;
    return load;
}

Load merging(double blocks, std::int64_t threads, double bytes) {
    return {.blocks = blocks,
            .threads = threads,
            .cache_bytes = bytes / blocks,
            .chain_microseconds = 2 * latencies::cache};
}

Expr cluster_knob(const Site& site, std::int64_t blocks) {
    return site.draft().knob("blocks", {blocks, blocks / 2, std::min(2 * blocks, most_cluster_blocks)});
}

void place_beside_blocks(const Site& site, const Inames& grid) {
    for (std::size_t axis = 0; axis < grid.size(); ++axis)
        site.draft().call("tag_inames", {cat("{}:g.{}", grid[axis], axis + 1)});
}

Inames combine_columns(Draft& draft, const Inames& statements, const Inames& columns, const std::string& id) {
    const Inames merged =
        draft.call_for_loops("realize_reduction", {named("insn_id_filter", join(statements)), named("parts_id", id)});
    Inames own = draft.detach(columns, "id:" + id);
    draft.distribute(join(columns), {open_level("g.0")}, {level(merged_columns, "l.0")});
    draft.distribute(join(merged), {open_level("for"), level(4, "unr")}, {level(merging_threads, "l.1")});
    return own;
}

Load combining_columns(double columns, double parts_bytes) {
    return merging(std::ceil(columns / merged_columns), merged_columns * merging_threads, parts_bytes);
}

}  // namespace polyc::autoschedule
