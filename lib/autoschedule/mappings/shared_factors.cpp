// Long sums with too few results along one side for tiles, as in a matrix times a few vectors. A team takes several
// results at once, so that it loads and converts what they share only once.

#include "autoschedule/mappings/threads.h"

namespace polyc::autoschedule {
namespace {

using Together = std::map<std::string, std::int64_t>;

/// Whether a reduction reads something along the team that is the same in each iteration of a grid loop.
bool shares_a_factor(const Parallelism& launch, const Inames& team, const std::string& loop) {
    const Analysis& analysis = launch.analysis();
    return any_of(launch.members(), [&](std::size_t i) {
        return analysis.instruction(i).kind == Instruction::Kind::Update &&
               any_of(analysis.array_accesses(i), [&](const ir::Access& read) {
                   return analysis.step(read, loop) == 0 &&
                          any_of(team, [&](const auto& along) { return analysis.stride(read, along) == Stride::Unit; });
               });
    });
}

/// Guards between the iterations would make each convert the shared factor for itself.
void fix_length(const Site& site, const std::string& loop) {
    const ir::Kernel kernel = site.draft().kernel();
    const Set values = projected(kernel, site.members()[0].domain, {loop});
    for (const auto& name : values.given(values.without({loop})).names())
        if (site.draft().calls().sizes.contains(name) && !kernel.variable(name).argument().fixed_value)
            site.draft().call("fix_parameters", {named(name, ir::variable(name))});
}

void write_shared_factors(const Site& site, const Shape& analysed, const Together& together) {
    Draft& draft = site.draft();
    const Shape shape = site.renamed(analysed);
    site.describe(cat("a team for a few {} at once shares {}", join(site.renamed(keys(together))), join(shape.team)));
    for (const auto& [loop, count] : together)
        if (site.analysis().trips(site.span(), loop) <= static_cast<double>(count))
            fix_length(site, site.renamed(loop));
    draft.distribute(join(shape.team),
                     {open_level("for"), level(shape.depth, "unr"), level(site.threads_knob(shape.x, shape.y), "l.0")},
                     vector_level(shape.lanes));
    for (std::size_t axis = 0; axis < shape.grid.size(); ++axis) {
        Levels levels = {open_level(cat("g.{}", axis).c_str())};
        if (axis == 0 && shape.y > 1) levels.push_back(level(shape.y, "l.1"));
        if (const auto count = together.find(analysed.grid[axis]); count != together.end())
            levels.push_back(level(count->second, "ilp"));
        draft.distribute(shape.grid[axis], levels, {});
    }
}

}  // namespace

void offer_shared_factors(const Parallelism& launch, Mappings& offers) {
    constexpr std::int64_t most_results = 16;
    constexpr double least_terms = 512;
    const auto is_sum_or_outside = [&](std::size_t i) {
        const Instruction& one = launch.analysis().instruction(i);
        return one.bounds.empty() && (one.kind == Instruction::Kind::Update ||
                                      one.inames.size() == launch.host().size() + launch.outermost().size());
    };
    if (launch.outermost().empty() || launch.outermost().size() > 3 || !all_of(launch.members(), is_sum_or_outside))
        return;
    Shape shape{
        .grid = launch.outermost(), .team = choose_team(launch, launch.outermost(), true), .x = warp_size, .y = 4};
    if (shape.team.size() + shape.grid.size() != launch.loops().size() || longest_of(launch, shape.team) < least_terms)
        return;
    shape.lanes = lanes_along(launch, shape.team, launch.loops());
    if (shape.lanes == 1 || unaligned_row(launch, shape.team, shape.lanes)) return;

    std::vector<std::pair<Together, std::int64_t>> choices = {{{}, 1}};
    for (const auto& loop :
         filtered(shape.grid, [&](const auto& one) { return shares_a_factor(launch, shape.team, one); })) {
        const std::int64_t all = power_of_two_above(launch.trips(loop));
        for (const auto& [known, results] : std::vector(choices))
            for (std::int64_t count = 2; count <= std::min<std::int64_t>({all, 8, most_results / results}); count *= 2)
                choices.emplace_back(known, results * count).first[loop] = count;
    }
    for (const auto& [together, results] : choices) {
        if (results == 1) continue;
        shape.depth = results > 4 ? 1 : 2;
        ThreadLayout layout{shape.grid, shape.team, {shape.grid[0]}, shape.x, shape.y, shape.lanes, shape.depth};
        layout.together = together;
        layout.registers = 32 + 4 * results;
        offers.push_back({"shared factors",
                          [shape, counts = together](const Site& site) { write_shared_factors(site, shape, counts); },
                          {load_of(launch, layout)}});
    }
}

}  // namespace polyc::autoschedule
