// One reduction with too few results to fill the GPU. `y` blocks of `x` threads share it, and a second launch combines
// their parts.

#include "autoschedule/mappings/threads.h"

namespace polyc::autoschedule {
namespace {

void write_blocks(const Site& site, const Shape& shape) {
    Draft& draft = site.draft();
    site.describe(cat("many blocks share {}, and a second launch combines their parts", shape.team[0]));
    const Expr count = draft.knob("blocks", {shape.y, shape.y / 2, shape.y / 4});
    draft.distribute(shape.team[0], {open_level("for"), level(count, "g.0"), level(shape.x, "l.0")},
                     vector_level(shape.lanes));
    for (std::size_t axis = 0; axis < shape.grid.size(); ++axis)
        draft.call("tag_inames", {cat("{}:g.{}", shape.grid[axis], axis + 1)});
    draft.call("realize_reduction", {named("insn_id_filter", site.members().back().statement_id())});
}

}  // namespace

void offer_blocks(const Parallelism& launch, Mappings& offers) {
    constexpr std::int64_t threads = 256;
    constexpr double least_steps = 8;
    const Analysis& analysis = launch.analysis();
    const Inames& grid = launch.outermost();
    const Inames team = choose_team(launch, grid, true);
    const auto is_update = [&](std::size_t i) { return analysis.instruction(i).kind == Instruction::Kind::Update; };
    const auto is_plain_part = [&](std::size_t i) {
        const Instruction& part = analysis.instruction(i);
        return part.statement_id() == analysis.instruction(launch.span().first).statement_id() && part.bounds.empty() &&
               launch.has(i, team[0]) == is_update(i);
    };
    if (team.size() != 1 || grid.size() > 2 || !launch.host().empty() || !all_of(launch.members(), is_plain_part) ||
        std::ranges::count_if(launch.members(), is_update) != 1 ||
        launch.count_accesses(team[0], Stride::Scattered) > 0)
        return;
    Inames parallel = grid;
    parallel.push_back(team[0]);
    const std::int64_t lanes = lanes_along(launch, team, parallel);
    double results = 1;
    for (const auto& loop : grid) results *= launch.trips(loop);
    const Card& card = analysis.card();
    const double filling = static_cast<double>(card.multiprocessors * card.warps * warp_size) / threads / results;
    const auto blocks = static_cast<std::int64_t>(
        std::min(filling, launch.trips(team[0]) / least_steps / static_cast<double>(threads * lanes)));
    if (blocks < 4) return;
    const Shape shape{grid, team, threads, blocks, lanes};
    offers.push_back(
        {"blocks",
         [shape](const Site& site) { write_blocks(site, site.renamed(shape)); },
         {load_of(launch, {.grid = grid, .along_x = team, .x = threads, .lanes = lanes, .sharing_blocks = blocks}),
          {.blocks = results, .threads = threads, .chain_microseconds = 2 * latencies::cache}}});
}

}  // namespace polyc::autoschedule
