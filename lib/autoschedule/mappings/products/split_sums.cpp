#include "autoschedule/mappings/products/split_sums.h"

#include <cmath>

#include "autoschedule/mappings/tensor_products.h"

namespace polyc::autoschedule {
namespace {

/// So many threads share the chunks of one result.
constexpr std::int64_t adding_team = 8;

}  // namespace

std::int64_t terms_in_chunk(const Parallelism& launch, const SumLoops& loops, double blocks, std::int64_t depth) {
    constexpr double least_tiles = 4;
    const Analysis& analysis = launch.analysis();
    const double tiles = std::ceil(launch.trips(loops.terms) / static_cast<double>(depth));
    const double chunks =
        std::floor(std::min(static_cast<double>(analysis.card().multiprocessors) / blocks, tiles / least_tiles));
    // The sum has to come first, since what stands before it would have to outlive a launch.
    const std::size_t update = launch.span().first + 1;
    const auto is_in_order = [&](std::size_t i) {
        return launch.has(i, loops.terms) ? i == update && is_plain_sum(analysis.instruction(i)) : i != update;
    };
    if (chunks < 2 || !launch.host().empty() || launch.loops().size() != 3 || !all_of(launch.members(), is_in_order))
        return 0;
    return static_cast<std::int64_t>(std::ceil(tiles / chunks)) * depth;
}

Load load_of_adding_chunks(const Parallelism& launch, const SumLoops& loops, std::int64_t chunk) {
    constexpr double bytes_of_a_warp = 8 * warp_size;
    const double chunks = std::ceil(launch.trips(loops.terms) / static_cast<double>(chunk));
    return {.blocks = launch.trips(loops.rows) * std::ceil(launch.trips(loops.columns) / warp_size),
            .threads = warp_size * adding_team,
            .cache_bytes = (chunks + 1) * bytes_of_a_warp,
            .cycles = 150,
            .chain_microseconds = 2 * latencies::cache + latencies::all_reduce};
}

std::pair<SumLoops, std::string> split_sum(Draft& draft, const SumLoops& loops, std::int64_t chunk) {
    draft.call("split_iname", {loops.terms, chunk});
    const Inames terms = draft.kernel().splits.at(loops.terms).parts;
    const auto fresh = [&](const std::string& base) { return draft.kernel().fresh_name(base); };
    const std::string rule = fresh("chunk_sums");
    const Inames swept = {terms[0], loops.rows, loops.columns};
    const Inames own = {fresh(loops.terms + "_chunk"), fresh(loops.rows + "_of_chunk"),
                        fresh(loops.columns + "_of_chunk")};
    draft.call("split_reduction_outward", {terms[0]});
    draft.call("reduction_arg_to_subst_rule", {terms[0], named("subst_rule_name", rule)});
    draft.call("precompute", {rule, join(swept), named("storage_axes", join(swept)),
                              named("precompute_inames", join(own)), named("temporary_address_space", "global")});
    draft.distribute(loops.columns, {open_level("g.0")}, {level(warp_size, "l.0")});
    draft.distribute(terms[0], {open_level("for")}, {level(adding_team, "l.1")});
    draft.call("tag_inames", {loops.rows + ":g.1"});
    return {{own[1], own[2], terms[1]}, own[0]};
}

}  // namespace polyc::autoschedule
