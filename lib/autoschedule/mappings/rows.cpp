// A team of `x` threads along l.0 for each iteration of the grid loops, and `y` teams in a block. Each thread has
// `depth` steps under way at once.

#include "autoschedule/mappings/held_rows.h"
#include "autoschedule/mappings/held_terms.h"
#include "autoschedule/mappings/online/online_maximum.h"
#include "autoschedule/mappings/threads.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

struct RowShape : Shape {
    /// The cell at whose row the vectors are shifted, or null.
    Expr shifted_at;

    std::vector<Literal> alignment() const {
        return shifted_at ? std::vector{named("align", shifted_at->name)} : std::vector<Literal>();
    }
    RowShape at(const Site& site) const { return {site.renamed(*this), shifted_at}; }
};

ThreadLayout layout_of(const RowShape& shape) {
    ThreadLayout layout{shape.grid, shape.team, {}, shape.x, shape.y, shape.lanes, shape.depth};
    if (!shape.grid.empty()) layout.along_y = {shape.grid[0]};
    layout.shifted_at = shape.shifted_at;
    return layout;
}

/// With each number of threads that a team could have.
std::vector<RowShape> with_each_team(const Parallelism& launch, RowShape shape) {
    constexpr std::int64_t least_block = 128;
    const std::int64_t most =
        std::min(launch.analysis().calls().target.most_threads(),
                 power_of_two_above(longest_of(launch, shape.team) / static_cast<double>(shape.lanes)));
    const std::int64_t rows = shape.grid.empty() ? 1 : power_of_two_above(launch.trips(shape.grid[0]));
    std::vector<RowShape> shapes;
    for (shape.x = std::min<std::int64_t>(4, most); shape.x <= most; shape.x *= 2) {
        shape.y = shape.x > warp_size ? 1 : std::min(least_block / shape.x, rows);
        const double steps = longest_of(launch, shape.team) / static_cast<double>(shape.x * shape.lanes);
        shape.depth = shape.lanes == 1 ? 1 : steps > 3 ? 4 : steps > 1 ? 2 : 1;
        shapes.push_back(shape);
        if (shape.y > 1 && rows > shape.y && steps <= 1) shapes.emplace_back(shape).y *= 2;
    }
    return shapes;
}

void stream_rows(const Site& site, const RowShape& shape, const Literal& threads) {
    Levels levels = {open_level("for"), level(threads, "l.0")};
    if (shape.depth > 1) levels.insert(levels.begin() + 1, level(shape.depth, "unr"));
    if (!shape.team.empty())
        site.draft().distribute(join(shape.team), levels, vector_level(shape.lanes), shape.alignment());
    site.place_grid(shape.grid, 0, shape.y);
}

void offer_streamed_rows(const Parallelism& launch, const RowShape& shape, Mappings& offers) {
    const auto write = [analysed = shape](const Site& site) {
        const RowShape shape = analysed.at(site);
        site.describe(cat("{} shares {}",
                          shape.grid.empty() ? "one block" : cat("a team for each {}", join(shape.grid)),
                          join(shape.team)));
        stream_rows(site, shape, site.threads_knob(shape.x, shape.y));
    };
    offers.push_back({shape.lanes > 1 ? "rows in vectors" : "rows", write, {load_of(launch, layout_of(shape))}});
}

void offer_held_rows(const Parallelism& launch, RowShape shape, const HeldRows& held, Mappings& offers) {
    shape.depth = ceil_divide(held.vectors, shape.x);
    ThreadLayout layout = layout_of(shape);
    if (!make_room(layout, held)) return;
    const auto write = [analysed = shape, held](const Site& site) {
        RowShape shape = analysed.at(site);
        site.describe(cat("a team for each {}, which holds a row of {} in its registers", join(shape.grid),
                          join(held.rows, ", ", [](const HeldRow& row) { return row.array; })));
        const Expr threads = site.threads_knob(shape.x, shape.y);
        const Expr steps = make(Op::FloorDivide, {make(Op::Add, {ir::integer(held.vectors - 1), threads}), threads});
        if (held.rows[0].is_aligned) append(shape.team, hold_common_term(site, shape.team));
        hold_rows(site, shape, held, {level(steps, "unr"), level(threads, "l.0")});
        site.place_grid(shape.grid, 0, shape.y);
    };
    offers.push_back({"rows in registers", write, {load_of(launch, layout)}});
}

void write_online_rows(const Site& site, RowShape shape, const OnlineMaximum& maximum) {
    Draft& draft = site.draft();
    site.describe(cat("a team for each {}, which takes {} and its sums in one pass", join(shape.grid), maximum.peak));
    const Expr threads = site.threads_knob(shape.x, shape.y);
    const Inames within_tile = take_online(draft, {maximum.peak, ir::integer(shape.depth * shape.lanes) * threads});
    draft.distribute(join(within_tile), {level(shape.depth, "unr"), level(threads, "l.0")}, vector_level(shape.lanes));
    std::erase_if(shape.team, [&](const std::string& loop) {
        return !any_of(draft.kernel().instructions, [&](const Instruction& one) { return one.has_iname(loop); });
    });
    stream_rows(site, shape, threads);
}

void offer_online_rows(const Parallelism& launch, const RowShape& shape, const OnlineMaximum& maximum,
                       Mappings& offers) {
    ThreadLayout layout = layout_of(shape);
    for (const auto& read : launch.analysis().array_accesses(maximum.update)) layout.merged.insert(read.expr->name);
    layout.registers = 24 + shape.depth * shape.lanes;
    Load load = load_of(launch, layout);
    // The team agrees on the maximum of each tile.
    load.chain_microseconds += longest_of(launch, shape.team) /
                               static_cast<double>(shape.x * shape.lanes * shape.depth) * latencies::all_reduce;
    offers.push_back({"online rows",
                      [shape, maximum](const Site& site) { write_online_rows(site, shape.at(site), maximum); },
                      {load}});
}

}  // namespace

void offer_rows(const Parallelism& launch, Mappings& offers) {
    // A shorter row is still in the L1 cache when it is read again. And shifted tiles lose more at their ends than they
    // save.
    constexpr double least_for_online = 2048;
    const Inames& outermost = launch.outermost();
    RowShape shape;
    if (!outermost.empty()) shape.grid = in_memory_order(launch, grid_of(outermost, outermost[0]));
    shape.team = choose_team(launch, shape.grid, true);
    if (shape.team.empty()) return;
    Inames parallel = shape.grid;
    append(parallel, shape.team);
    shape.lanes = lanes_along(launch, shape.team, parallel);
    if (shape.lanes > 1) {
        shape.shifted_at = unaligned_row(launch, shape.team, shape.lanes);
        const bool is_flat = all_of(launch.loops(), [&](const auto& loop) { return contains(parallel, loop); });
        const HeldRows held = is_flat ? find_held_rows(launch, shape) : HeldRows();
        const auto maximum = is_flat && !shape.shifted_at && longest_of(launch, shape.team) > least_for_online
                                 ? find_online_maximum(launch, shape.team)
                                 : std::nullopt;
        const std::vector<RowShape> shapes = with_each_team(launch, shape);
        // Of equals, the one with the fewest registers is to win.
        for (auto one = shapes.rbegin(); one != shapes.rend() && !held.rows.empty(); ++one)
            offer_held_rows(launch, *one, held, offers);
        for (const RowShape& one : shapes) {
            offer_streamed_rows(launch, one, offers);
            if (maximum && one.x >= warp_size) offer_online_rows(launch, one, *maximum, offers);
        }
    }
    shape.lanes = 1;
    shape.shifted_at = nullptr;
    for (const RowShape& one : with_each_team(launch, shape)) offer_streamed_rows(launch, one, offers);
}

}  // namespace polyc::autoschedule
