// `x` neighbours in the first grid loop along l.0, and a team of `y` threads along l.1 for each.

#include "autoschedule/mappings/threads.h"

namespace polyc::autoschedule {
namespace {

void write_columns(const Site& site, const Shape& shape) {
    site.describe(cat("neighbours in {} side by side, each with a team for {}", shape.grid[0], join(shape.team)));
    site.draft().call("split_iname", {shape.grid[0], shape.x, named("outer_tag", "g.0"), named("inner_tag", "l.0")});
    const Expr threads = site.threads_knob(shape.y, shape.x);
    site.draft().distribute(join(shape.team), {open_level("for")}, {level(threads, "l.1")});
    site.place_grid(shape.grid, 1, 1);
}

}  // namespace

void offer_columns(const Parallelism& launch, Mappings& offers) {
    const std::int64_t most_threads = launch.analysis().calls().target.most_threads();
    for (const auto& loop : launch.outermost()) {
        const Inames grid = grid_of(launch.outermost(), loop);
        const Inames team = choose_team(launch, grid, false);
        if (team.empty()) continue;
        for (const std::int64_t x : {32, 16, 8})
            for (std::int64_t y = 8; y <= power_of_two_above(longest_of(launch, team)) && x * y <= most_threads; y *= 2)
                offers.push_back(
                    {"columns",
                     [shape = Shape{grid, team, x, y}](const Site& site) { write_columns(site, site.renamed(shape)); },
                     {load_of(launch, {grid, {loop}, team, x, y})}});
    }
}

}  // namespace polyc::autoschedule
