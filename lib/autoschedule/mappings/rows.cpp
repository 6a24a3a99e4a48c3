// A team of `x` threads along l.0 for each iteration of the grid loops, and `y` teams in a block.

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

/// The array that several of the team's loops run along, if nothing writes it.
std::optional<Expr> reread_row(const Site& site, const Inames& team) {
    const ir::Kernel& kernel = site.draft().kernel();
    std::map<std::string, std::vector<Expr>> rows;
    NameSet unfit = kernel.written_variables();
    for (const auto& member : site.members()) {
        std::map<std::string, Expr> read;
        visit_occurrences(member, [&](const ir::Occurrence& place) {
            const Expr cell = place.expr;
            if (cell->op != ir::Op::Element || cell->args.empty()) return;
            std::vector<Expr> row = cell->args;
            row.back() = ir::integer(0);
            const Expr last = inline_rules(cell->args.back());
            if (last->op != ir::Op::Variable || !contains(team, last->name) || !all_of(row, ir::is_affine))
                unfit.insert(cell->name);
            read[cell->name] = with_args(cell, row);
        });
        for (const auto& [name, row] : read) rows[name].push_back(row);
    }
    for (const auto& [name, starts] : rows)
        if (starts.size() > 1 && !unfit.contains(name) && kernel.variable(name).role == ir::Variable::Role::Argument &&
            all_of(starts, [&, &first = starts[0]](const Expr& start) { return same(start, first); }) &&
            !any_of(team,
                    [&, &first = starts[0]](const std::string& loop) { return variables_in(first).contains(loop); }))
            return starts[0];
    return std::nullopt;
}

/// How far the team's loops reach from 0 in any call, if that is known.
std::optional<std::int64_t> team_reach(const Site& site, const Inames& team) {
    const Draft& draft = site.draft();
    Interval reach = {0, 0};
    for (const auto& member : site.members())
        for (const auto& loop : team)
            if (member.has_iname(loop))
                reach = reach.joined(
                    (member.domain & draft.kernel().context() & draft.size_bounds()).range(Affine::name(loop)));
    return reach.low == 0 ? reach.length() : std::nullopt;
}

/// False if no row is read twice, or if it is too long.
bool keep_row_in_registers(const Site& site, const Shape& shape) {
    constexpr std::int64_t usual_vectors = 4;
    constexpr std::int64_t most_vectors = 8;
    Draft& draft = site.draft();
    const std::int64_t lanes = shape.lanes;
    const auto row = lanes > 1 && !shape.grid.empty() ? reread_row(site, shape.team) : std::nullopt;
    const auto reach = row ? team_reach(site, shape.team) : std::nullopt;
    if (!row || !reach) return false;
    const ir::Kernel& kernel = draft.kernel();
    const std::string array = (*row)->name;
    const bool is_aligned =
        known_divisor(kernel.variable(array).offset((*row)->args), lanes, kernel.parameter_divisors(lanes)) == lanes;
    const std::int64_t vectors = ceil_divide(*reach, lanes) + (is_aligned ? 0 : 1);
    const std::int64_t count = std::min(draft.calls().target.most_threads(),
                                        power_of_two_above(static_cast<double>(vectors - 1) / usual_vectors));
    if (vectors > most_vectors * count) return false;

    site.describe(cat("a team for each {}, which holds a row of {} in its registers", join(shape.grid), array));
    const Expr threads = site.threads_knob(count, std::max<std::int64_t>(1, 128 / count));
    Inames axes((*row)->args.size());
    axes.back() = kernel.fresh_name(array + "_cell");
    draft.call("add_prefetch", {array, join(shape.team), axes, named("temporary_address_space", "private")});
    const Expr steps = make(ir::Op::FloorDivide, {make(ir::Op::Add, {ir::integer(vectors - 1), threads}), threads});
    draft.distribute(cat("{}, {}", join(shape.team), axes.back()), {level(steps, "unr"), level(threads, "l.0")},
                     vector_level(lanes), is_aligned ? std::vector<Literal>() : std::vector{named("align", array)});
    site.place_grid(shape.grid, 0, 128 / count);
    return true;
}

void write_rows(const Site& site, const Shape& shape) {
    if (keep_row_in_registers(site, shape)) return;
    site.describe(cat("{} shares {}", shape.grid.empty() ? "one block" : cat("a team for each {}", join(shape.grid)),
                      join(shape.team)));
    Levels levels = {open_level("for"), level(site.threads_knob(shape.x, shape.y), "l.0")};
    if (shape.depth > 1) levels.insert(levels.begin() + 1, level(shape.depth, "unr"));
    site.draft().distribute(join(shape.team), levels, vector_level(shape.lanes));
    site.place_grid(shape.grid, 0, shape.y);
}

void offer_rows(const Parallelism& launch, Shape shape, Mappings& offers) {
    const std::int64_t most =
        std::min(launch.analysis().calls().target.most_threads(),
                 power_of_two_above(longest_of(launch, shape.team) / static_cast<double>(shape.lanes)));
    const Inames first = shape.grid.empty() ? Inames() : Inames{shape.grid[0]};
    for (shape.x = std::min<std::int64_t>(4, most); shape.x <= most; shape.x *= 2) {
        shape.y = shape.x > warp_size ? 1 : std::min(128 / shape.x, power_of_two_above(longest_of(launch, first)));
        const auto has_many_steps = [&](const std::string& loop) {
            return launch.trips(loop) >= 4.0 * static_cast<double>(shape.x * shape.lanes);
        };
        shape.depth = shape.lanes > 1 && all_of(shape.team, has_many_steps) ? 4 : 1;
        offers.push_back(
            {shape.lanes > 1 ? "rows in vectors" : "rows",
             [shape](const Site& site) { write_rows(site, site.renamed(shape)); },
             {load_of(launch, {shape.grid, shape.team, first, shape.x, shape.y, shape.lanes, shape.depth})}});
    }
}

}  // namespace

void offer_rows(const Parallelism& launch, Mappings& offers) {
    const Inames& outermost = launch.outermost();
    Shape shape{.grid = outermost.empty() ? outermost : grid_of(outermost, outermost[0])};
    shape.team = choose_team(launch, shape.grid, true);
    if (shape.team.empty()) return;
    Inames parallel = shape.grid;
    append(parallel, shape.team);
    shape.lanes = lanes_along(launch, shape.team, parallel);
    if (shape.lanes > 1) offer_rows(launch, shape, offers);
    shape.lanes = 1;
    offer_rows(launch, shape, offers);
}

}  // namespace polyc::autoschedule
