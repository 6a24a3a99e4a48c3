#include "transforms/nests/sweeps_in_place.h"

#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::transforms {
namespace {

SweepInPlace::Course course_of(const CellNest& nest, const SweepInPlace& sweep, const std::string& name,
                               std::int64_t direction) {
    Set values = Set::empty();
    for (const auto& statement : sweep.statements)
        values = values | projected(nest.kernel(), statement.domain, inserted(nest.outer(), 0, name));
    const ir::Bounds ends = ir::bounds_of(values, name);
    const auto low = ends.low ? to_affine(ends.low) : std::nullopt;
    const auto high = ends.high ? to_affine(ends.high) : std::nullopt;
    if (!low || !high) nest.refuse_member(sweep.statements[0], "the ends of its loops are not affine");
    return {name, direction > 0 ? *low : *high, direction, *high - *low};
}

/// The least slopes for reads at these distances. One that lies behind a cell orders it as one that lies ahead does.
void find_slopes(SweepInPlace& sweep, std::vector<std::array<std::int64_t, 2>> distances) {
    sweep.margins = {Interval{0, 0}, Interval{0, 0}};
    for (auto& distance : distances) {
        for (const std::size_t axis : {0, 1})
            sweep.margins[axis] = sweep.margins[axis].joined({distance[axis], distance[axis]});
        if (distance < std::array<std::int64_t, 2>{}) distance = {-distance[0], -distance[1]};
        sweep.rows_per_step = std::max(sweep.rows_per_step, distance[0]);
        if (distance[0] > 0 && distance[1] < 1)
            sweep.waves_per_row = std::max(sweep.waves_per_row, ceil_divide(1 - distance[1], distance[0]));
    }
    sweep.waves_per_step = sweep.waves_per_row * sweep.rows_per_step;
    for (const auto& [rows, columns] : distances)
        sweep.waves_per_step = std::max(sweep.waves_per_step, 1 + sweep.waves_per_row * rows + columns);
}

void check_slopes(const CellNest& nest, const SweepInPlace& sweep) {
    const auto advance = [](const SweepInPlace::Course& course) {
        return (Affine::name(course.name + "'b") - Affine::name(course.name + "'a")) * course.direction;
    };
    const Affine steps = sweep.time ? advance(*sweep.time) : Affine();
    const Affine rows = advance(sweep.axes[0]);
    const Affine columns = advance(sweep.axes[1]);
    const Set goes_forward = {{steps},
                              {rows + steps * sweep.rows_per_step},
                              less({}, columns + rows * sweep.waves_per_row + steps * sweep.waves_per_step)};
    const Set stays = {equal(steps, {}), equal(rows, {}), equal(columns, {})};
    for (const auto& [first, second, variable, pairs] : nest.dependences(sweep.statements))
        if (!pairs.implies(nest.scalars().contains(variable) ? stays
                           : first <= second                 ? goes_forward | stays
                                                             : goes_forward))
            nest.refuse_member(sweep.statements[second],
                               cat("waves would change the order of accesses to '{}'", variable));
}

}  // namespace

std::array<Interval, 2> SweepInPlace::box(std::int64_t steps, std::int64_t rows, std::int64_t waves) const {
    const std::int64_t lag =
        waves_per_row * (rows - 1) + (waves_per_step - waves_per_row * rows_per_step) * (steps - 1);
    return {Interval{margins[0].low.value_or(0) - rows_per_step * (steps - 1), margins[0].high.value_or(0) + rows - 1},
            Interval{margins[1].low.value_or(0) - lag, margins[1].high.value_or(0) + waves - 1}};
}

SweepInPlace find_sweep_in_place(const CellNest& nest) {
    const auto& members = nest.members();
    const Inames& loops = members[0].inames;
    const std::size_t depth = loops.size() - nest.outer().size();
    if (nest.rank() != 2 || depth < 2 || depth > 3)
        nest.refuse_member(members[0], "it must sweep the two axes of its arrays, once or in a loop over time");
    nest.require_lasting_arrays();
    std::array<std::int64_t, 2> directions = {};
    for (const std::size_t axis : {0, 1})
        directions[axis] =
            to_affine(nest.cell_of(0)[axis]).value_or(Affine()).coefficient(loops[loops.size() - 2 + axis]) < 0 ? -1
                                                                                                                : 1;

    SweepInPlace sweep;
    std::vector<std::array<std::int64_t, 2>> distances;
    for (std::size_t i = 0; i < members.size(); ++i) {
        if (members[i].inames != loops)
            nest.refuse_member(members[i], "its instructions are not all in the same loops");
        for (const auto& read : nest.reads_of(members[i])) {
            const std::vector<std::int64_t> distance = nest.distance_of(i, read);
            distances.push_back({distance[0] * directions[0], distance[1] * directions[1]});
        }
        auto restated = nest.restated(i, depth == 3 ? ir::variable(nest.loop()) : nullptr);
        if (!restated) nest.refuse_member(members[i], "it writes a cell several times in one sweep");
        sweep.statements.push_back(std::move(*restated));
    }
    if (depth == 3) sweep.time = course_of(nest, sweep, nest_step, 1);
    for (const std::size_t axis : {0, 1})
        sweep.axes[axis] = course_of(nest, sweep, cell_coordinate(axis), directions[axis]);
    find_slopes(sweep, distances);
    check_slopes(nest, sweep);
    return sweep;
}

}  // namespace polyc::transforms
