// A block for each iteration of the grid loops, whose threads share two inner loops: `x` the team's, along the rows,
// and `y` the loops down them. A plane that is used twice stays in registers if it fits.

#include "autoschedule/mappings/held_rows.h"
#include "autoschedule/mappings/threads.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

struct Plane {
    Shape shape;
    Inames down;
    std::vector<HeldRow> held;
    /// A thread's steps along the rows and down them. With nothing held, how many it has under way at once.
    std::int64_t steps_along = 1;
    std::int64_t steps_down = 1;
};

void write_plane(const Site& site, const Plane& plane) {
    Draft& draft = site.draft();
    const Shape shape = site.renamed(plane.shape);
    Inames along = shape.team;
    Inames down = site.renamed(plane.down);
    site.describe(cat("a block for each {} shares {} and {}", join(shape.grid), join(down), join(along)));
    const std::string sweep = cat("{}, {}", join(down), join(along));
    for (const HeldRow& row : plane.held) {
        const Inames loops = hold_in_registers(site, row, sweep);
        // Each copy has a loop down the rows, and then one along them.
        for (std::size_t i = 0; i < loops.size(); ++i) (i % 2 == 0 ? down : along).push_back(loops[i]);
    }
    const Levels outer = plane.held.empty() ? Levels{open_level("for")} : Levels();
    draft.distribute(join(down), outer, {level(plane.steps_down, "unr"), level(shape.y, "l.1")});
    draft.distribute(join(along), outer,
                     {level(plane.steps_along, "unr"), level(shape.x, "l.0"), level(shape.lanes, "vec")});
    site.place_grid(shape.grid, 0, 1);
}

void offer_plane(const Parallelism& launch, const Plane& plane, Mappings& offers) {
    constexpr std::int64_t registers_of_block = 1 << 16;
    const Shape& shape = plane.shape;
    ThreadLayout layout{
        shape.grid, shape.team, plane.down, shape.x, shape.y, shape.lanes, plane.steps_along * plane.steps_down};
    for (const HeldRow& row : plane.held) {
        layout.held.insert(row.array);
        layout.registers = std::max<std::int64_t>(layout.registers, 24) +
                           layout.unrolled * shape.lanes * std::max<std::int64_t>(row.cell_bytes, 3) / 4;
    }
    if (layout.registers <= 128 && layout.registers * shape.x * shape.y <= registers_of_block)
        offers.push_back({plane.held.empty() ? "planes" : "planes in registers",
                          [plane](const Site& site) { write_plane(site, plane); },
                          {load_of(launch, layout)}});
}

}  // namespace

void offer_planes(const Parallelism& launch, Mappings& offers) {
    constexpr std::int64_t under_way = 4;
    Plane plane;
    Shape& shape = plane.shape;
    if (launch.outermost().empty() || launch.outermost().size() > 3) return;
    shape.grid = in_memory_order(launch, launch.outermost());
    shape.team = choose_team(launch, shape.grid, true);
    Inames taken = shape.grid;
    append(taken, shape.team);
    plane.down = choose_team(launch, taken, false);
    const auto is_in_both_or_neither = [&](std::size_t i) {
        const auto is_in = [&](const std::string& loop) { return launch.has(i, loop); };
        return any_of(shape.team, is_in) == any_of(plane.down, is_in);
    };
    if (plane.down.empty() || taken.size() + plane.down.size() != launch.loops().size() ||
        !all_of(launch.members(), is_in_both_or_neither))
        return;
    shape.lanes = lanes_along(launch, shape.team, launch.loops());
    if (unaligned_row(launch, shape.team, shape.lanes)) shape.lanes = 1;

    Shape whole = shape;
    append(whole.team, plane.down);
    const std::vector<HeldRow> held = find_held_rows(launch, whole).rows;
    const std::int64_t vectors = power_of_two_above(longest_of(launch, shape.team) / static_cast<double>(shape.lanes));
    const std::int64_t rows = power_of_two_above(longest_of(launch, plane.down));
    for (std::int64_t threads = launch.analysis().calls().target.most_threads(); threads >= 2 * warp_size;
         threads /= 2) {
        shape.x = std::min(vectors, threads / 2);
        shape.y = std::min(rows, threads / shape.x);
        if (shape.y < 2) continue;
        const std::int64_t steps_along = std::min(vectors / shape.x, under_way);
        offer_plane(launch, {shape, plane.down, {}, steps_along, std::min(rows / shape.y, under_way / steps_along)},
                    offers);
        const auto width = held.empty() ? std::nullopt : team_reach(launch, shape.team);
        const auto height = held.empty() ? std::nullopt : team_reach(launch, plane.down);
        if (width && height > 1)
            offer_plane(launch,
                        {shape, plane.down, held, ceil_divide(*width, shape.x * shape.lanes),
                         ceil_divide(height.value_or(1), shape.y)},
                        offers);
    }
}

}  // namespace polyc::autoschedule
