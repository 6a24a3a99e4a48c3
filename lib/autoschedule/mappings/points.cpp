// A thread for each iteration of the grid loops, `x` of the first and `y` of the second in a block.

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

void write_points(const Site& site, const Shape& shape) {
    site.describe(cat("a thread for each {}", join(shape.grid)));
    const Expr threads = site.threads_knob(shape.x, shape.y);
    Levels levels = {open_level("g.0"), level(threads, "l.0")};
    if (shape.depth > 1) levels.insert(levels.begin() + 1, level(shape.depth, "unr"));
    const bool is_stream = shape.lanes > 1 && shape.grid.size() == 1;
    site.draft().distribute(shape.grid[0], levels, vector_level(shape.lanes),
                            is_stream ? std::vector{last_slab()} : std::vector<Literal>());
    site.place_grid(shape.grid, 1, shape.y);
}

void offer_points(const Parallelism& launch, const Inames& grid, std::int64_t lanes, Mappings& offers) {
    const std::int64_t needed = power_of_two_above(launch.trips(grid[0]) / static_cast<double>(lanes));
    const Inames second = grid.size() > 1 ? Inames{grid[1]} : Inames();
    for (const std::int64_t block : {256, 128, 64, 32}) {
        Shape shape{.grid = grid, .lanes = lanes};
        shape.x = std::min(needed, longest_of(launch, second) > 1 ? block / 2 : block);
        shape.y = std::min(block / shape.x, power_of_two_above(longest_of(launch, second)));
        // Two vectors in flight for each thread hide the latency of memory, if that leaves blocks enough.
        if (lanes > 1 && grid.size() == 1 &&
            launch.trips(grid[0]) >
                static_cast<double>(shape.x * lanes * 32 * launch.analysis().card().multiprocessors))
            shape.depth = 2;
        offers.push_back({lanes > 1 ? "points in vectors" : "points",
                          [shape](const Site& site) { write_points(site, site.renamed(shape)); },
                          {load_of(launch, {grid, {grid[0]}, second, shape.x, shape.y, lanes, shape.depth})},
                          grid});
    }
}

/// Whether an instruction's only access to an array reads along the second grid loop, and across the first.
bool is_read_across(const Analysis& analysis, const ir::Access& access, const Inames& grid) {
    const auto is_apart = [&](const ir::Access& other) {
        return &other == &access || other.expr->name != access.expr->name;
    };
    return !access.is_write && all_of(access.expr->args, ir::is_affine) &&
           analysis.stride(access, grid[0]) == Stride::Scattered && analysis.stride(access, grid[1]) == Stride::Unit &&
           all_of(analysis.array_accesses(access.instruction), is_apart);
}

/// Whether it is one assignment that writes along the first loop, and reads along the second.
bool turns_its_input(const Parallelism& launch, const Inames& grid) {
    const Analysis& analysis = launch.analysis();
    if (launch.members().size() != 1 || !analysis.instruction(launch.span().first).predicates.empty()) return false;
    const auto& accesses = analysis.array_accesses(launch.span().first);
    return any_of(accesses, [&](const ir::Access& read) { return is_read_across(analysis, read, grid); }) &&
           any_of(accesses, [&](const ir::Access& write) {
               return write.is_write && analysis.stride(write, grid[0]) == Stride::Unit;
           });
}

void write_squares(const Site& site, const Shape& analysed) {
    Draft& draft = site.draft();
    const Shape shape = site.renamed(analysed);
    site.describe("each thread turns a square in its registers, so that loads and stores are vectors");
    const Expr threads = site.threads_knob(shape.y, shape.x);
    draft.distribute(shape.grid[0], {open_level("g.0"), level(threads, "l.1")}, vector_level(shape.lanes),
                     {last_slab()});
    draft.distribute(shape.grid[1], {open_level("g.1"), level(shape.x, "l.0")}, {level(shape.lanes, "unr")},
                     {last_slab()});
    site.place_grid(shape.grid, 2, 1);
    const auto& splits = draft.kernel().splits;
    const Inames sweep = {splits.at(shape.grid[0]).parts.back(), splits.at(shape.grid[1]).parts.back()};
    for (const auto& read : site.analysis().array_accesses(site.span().first)) {
        if (!is_read_across(site.analysis(), read, analysed.grid)) continue;
        Inames axes(read.expr->args.size());
        axes.back() = draft.kernel().fresh_name(read.expr->name + "_lane");
        draft.call("add_prefetch", {read.expr->name, join(sweep), axes, named("default_tag", "unr"),
                                    named("temporary_address_space", "private")});
        draft.call("tag_inames", {axes.back() + ":vec", named("force", true)});
    }
}

void offer_squares(const Parallelism& launch, const Inames& grid, std::int64_t lanes, Mappings& offers) {
    const Shape shape{grid, {}, 8, 32, std::min<std::int64_t>(lanes, 8)};
    // A block touches what this one would, but in vectors both ways.
    const std::int64_t rows = shape.x * shape.lanes;
    Load load = load_of(launch, {grid, {grid[0]}, {grid[1]}, shape.y, rows, shape.lanes});
    load.threads = shape.x * shape.y;
    load.cycles = 0;
    offers.push_back({"squares", [shape](const Site& site) { write_squares(site, shape); }, {load}});
}

}  // namespace

void offer_points(const Parallelism& launch, Mappings& offers) {
    offers.push_back({"one thread", [](const Site&) {}, {load_of(launch, {})}});
    std::vector<Inames> grids;
    for (const Inames& loops : {launch.independent(), launch.outermost()})
        for (const auto& loop : loops) add_once(grids, grid_of(loops, loop));
    for (const Inames& grid : grids) {
        const std::int64_t lanes = lanes_along(launch, {grid[0]}, grid);
        if (lanes > 1) offer_points(launch, grid, lanes, offers);
        offer_points(launch, grid, 1, offers);
        if (lanes > 1 && grid.size() > 1 && launch.trips(grid[1]) >= warp_size && turns_its_input(launch, grid))
            offer_squares(launch, grid, lanes, offers);
    }
}

}  // namespace polyc::autoschedule
