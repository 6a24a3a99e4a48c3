// A read that runs across the write, as in a transpose. Each thread turns a square in its registers.

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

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
    // With a fourth loop, the grid has no axis left for this one.
    const bool has_axis = shape.grid.size() < 4;
    draft.distribute(shape.grid[1], {open_level(has_axis ? "g.1" : "for"), level(shape.x, "l.0")},
                     {level(shape.lanes, "unr")}, {last_slab()});
    site.place_grid(has_axis ? shape.grid : Inames(shape.grid.begin() + 1, shape.grid.end()), has_axis ? 2 : 1, 1);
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

}  // namespace

void offer_squares(const Parallelism& launch, Mappings& offers) {
    const Inames& loops = launch.outermost();
    if (launch.members().size() != 1 || loops.size() != launch.loops().size()) return;
    for (const auto& written : loops) {
        for (const auto& read : loops) {
            Inames grid = {written, read};
            if (written == read || !turns_its_input(launch, grid)) continue;
            const std::int64_t lanes = std::min<std::int64_t>({lanes_along(launch, grid, loops), 8});
            if (lanes == 1) continue;
            for (const auto& loop : in_memory_order(launch, loops))
                if (grid.size() < 4) add_once(grid, loop);
            const std::int64_t x =
                std::min<std::int64_t>(8, power_of_two_above(launch.trips(read) / static_cast<double>(lanes)));
            const Shape shape{grid,
                              {},
                              x,
                              std::min(256 / x, power_of_two_above(launch.trips(written) / static_cast<double>(lanes))),
                              lanes};
            // A block touches what this one would, but in vectors both ways.
            Load load = load_of(launch, {.grid = grid,
                                         .along_x = {written},
                                         .x = shape.y,
                                         .lanes = lanes,
                                         .unrolled = x * lanes,
                                         .unrolled_loop = read});
            load.threads = shape.x * shape.y;
            load.cycles = 0;
            load.chain_microseconds = latencies::memory;
            offers.push_back({"squares", [shape](const Site& site) { write_squares(site, shape); }, {load}});
        }
    }
}

}  // namespace polyc::autoschedule
