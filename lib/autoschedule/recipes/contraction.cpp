#include "autoschedule/recipes/contraction.h"

#include <cmath>

#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

/// A block has this many threads along each side of its results.
constexpr std::int64_t side = 16;

/// After each row of a tile, so that the rows start in different banks.
constexpr std::int64_t spare_cells = 4;

/// The levels of `distribute` that spread a block's work over its threads.
struct BlockShape {
    Levels columns;
    Levels rows;
    Levels steps;
    /// For the grid loop and the reduction's loop of a copy, by which of them runs along the array's rows.
    std::pair<Levels, Levels> copy_along_steps;
    std::pair<Levels, Levels> copy_across_steps;
};

BlockShape block_shape(std::int64_t lanes, std::int64_t depth) {
    const Literal vector = level(lanes == 2 ? 2 : 4, "vec");
    const Literal x = level(lanes == 2 ? 4 : 2, "l.0");
    const Literal y = level(side, "l.1");
    const Literal z = level(lanes == 2 ? 4 : 8, "l.2");
    // As the fragments of the tensor cores' f64 instruction lie.
    if (lanes == 2)
        return {{z, x, vector},
                {y},
                {level(depth / 4, "unr"), level(4, "ilp")},
                {{z, y}, {x, vector}},
                {{z, x, vector}, {y}}};
    // Shared memory serves vectors twice as fast where pairs of neighbouring threads read the same one.
    return {{y, vector}, {z, x}, {level(depth, "unr")}, {{z, y}, {x, vector}}, {{y, x, vector}, {z}}};
}

/// An array that is read with one subscript for the reduction's loop, and one for a grid loop.
struct Operand {
    Expr cell;
    std::size_t grid_axis;  ///< Of the mapping.
    std::size_t outer_subscript;
    std::size_t reduced_subscript;

    bool runs_along_steps() const { return reduced_subscript > outer_subscript; }
};

/// The one subscript that uses a loop, if that advances by one and uses no other of `loops`.
std::optional<std::size_t> subscript_of(const Expr& cell, const std::string& loop, const Inames& loops) {
    std::optional<std::size_t> found;
    for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
        const auto index = to_affine(inline_rules(cell->args[axis]));
        if (!index) return std::nullopt;
        if (!index->involves(loop)) continue;
        if (found || index->coefficient(loop) != 1 || !index->floors.empty() ||
            any_of(loops, [&](const std::string& other) { return other != loop && index->involves(other); }))
            return std::nullopt;
        found = axis;
    }
    return found;
}

/// Empty unless each array that it reads is an operand, and both grid loops have one.
std::vector<Operand> operands_of(const ir::Kernel& kernel, const Instruction& update, const Mapping& mapping) {
    const Inames loops = {mapping.grid[0], mapping.grid[1], mapping.team[0]};
    std::vector<Operand> operands;
    bool fits = update.predicates.empty() && update.bounds.empty();
    visit_occurrences(update, [&](const ir::Occurrence& place) {
        const Expr& cell = place.expr;
        if (cell->op != ir::Op::Element) return;
        fits = fits && place.is_certain;
        if (cell->args.empty()) {
            fits = fits && !kernel.variable(cell->name).is_temporary();
            return;
        }
        if (any_of(operands, [&](const Operand& known) { return same(known.cell, cell); })) return;
        const NameSet used = variables_in(inline_rules(cell));
        const std::size_t grid_axis = used.contains(loops[0]) ? 0 : 1;
        const auto outer = subscript_of(cell, loops[grid_axis], loops);
        const auto reduced = subscript_of(cell, loops[2], loops);
        fits = fits && !used.contains(loops[1 - grid_axis]) &&
               !any_of(operands, [&](const Operand& known) { return known.cell->name == cell->name; });
        fits = fits && outer && reduced;
        if (outer && reduced) operands.push_back({cell, grid_axis, *outer, *reduced});
    });
    for (const std::size_t axis : {0, 1})
        fits = fits && any_of(operands, [&](const Operand& operand) { return operand.grid_axis == axis; });
    return fits ? operands : std::vector<Operand>();
}

/// The one instruction that has a loop of its own, if it reduces over just that.
std::optional<std::size_t> lone_update(const Analysis& analysis, Span span, const std::string& loop) {
    std::optional<std::size_t> found;
    for (std::size_t i = span.first; i < span.end; ++i) {
        if (!analysis.instruction(i).has_iname(loop)) continue;
        if (found || analysis.instruction(i).kind != Instruction::Kind::Update) return std::nullopt;
        found = i;
    }
    return found;
}

std::int64_t tile_bytes(const std::vector<Operand>& operands, const Mapping& mapping) {
    std::int64_t cells = 0;
    for (const auto& operand : operands) {
        const std::int64_t length = side * (operand.grid_axis == 0 ? mapping.x : mapping.y);
        cells += length * mapping.depth + spare_cells * (operand.runs_along_steps() ? length : mapping.depth);
    }
    return 2 * cells * gpu_vector_bytes / mapping.lanes;
}

/// A multiprocessor's time goes to arithmetic or to reading shared memory, and the two mostly overlap.
double microseconds_of(const Analysis& analysis, Span span, const Mapping& mapping) {
    constexpr double warps = side * side / static_cast<double>(warp_size);
    const auto x = static_cast<double>(mapping.x);
    const auto y = static_cast<double>(mapping.y);
    double blocks = std::ceil(analysis.trips(span, mapping.grid[0]) / (side * x)) *
                    std::ceil(analysis.trips(span, mapping.grid[1]) / (side * y));
    if (mapping.grid.size() > 2) blocks *= analysis.trips(span, mapping.grid[2]);
    const double arithmetic = warps * x * y / 4;
    const double reading = warps * (x + y) / 2;
    const double steps = analysis.trips(span, mapping.team[0]);
    const double turns = std::ceil(blocks / gpu_costs.multiprocessors);
    // While one block waits at its barrier, only another can work.
    const double waiting = turns > 1 ? 20 : 35;
    const double cycles = turns * (std::max(arithmetic, reading) + std::min(arithmetic, reading) / 3) + waiting;
    return gpu_costs.launch_time + (steps + 2 * side) * cycles / gpu_costs.cycles_per_microsecond;
}

}  // namespace

Mapping as_contraction(const Analysis& analysis, Span span, const Inames& host, const Inames& independent) {
    Inames outer = host;
    append(outer, independent);
    const Inames inner = analysis.loops_in(span, outer);
    if (independent.size() < 2 || independent.size() > 3 || inner.size() != 1) return {};
    const auto update = lone_update(analysis, span, inner[0]);
    if (!update || analysis.trips(span, inner[0]) < side) return {};
    Mapping best;
    Mapping mapping{Mapping::Kind::Tiles, independent, inner};
    std::sort(mapping.grid.begin(), mapping.grid.end());
    do {
        const auto stores_along_warp = [&](const ir::Access& access) {
            return !access.is_write || analysis.stride(access, mapping.grid[0]) != Stride::Scattered;
        };
        const std::vector<Operand> operands = operands_of(analysis.kernel(), analysis.instruction(*update), mapping);
        if (operands.empty() || analysis.trips(span, mapping.grid[0]) < 2 * side ||
            analysis.trips(span, mapping.grid[1]) < 2 * side)
            continue;
        std::int64_t cell_bytes = 4;
        for (const auto& access : analysis.array_accesses(*update))
            cell_bytes = std::max(cell_bytes, analysis.cell_bytes(access));
        mapping.lanes = gpu_vector_bytes / cell_bytes;
        const double penalty = all_of(analysis.array_accesses(span.end - 1), stores_along_warp) ? 1 : 1.25;
        for (mapping.x = mapping.lanes; mapping.x <= 8; mapping.x += mapping.lanes) {
            for (mapping.y = 2; mapping.y <= 8; mapping.y += 2) {
                // The tensor cores use up a short tile before the next has arrived. Two blocks still have to fit.
                mapping.depth = 2 * side;
                if (mapping.lanes != 2 ||
                    2 * tile_bytes(operands, mapping) > analysis.calls().target.most_shared_bytes())
                    mapping.depth = side;
                mapping.microseconds = penalty * microseconds_of(analysis, span, mapping);
                if (tile_bytes(operands, mapping) <= analysis.calls().target.most_shared_bytes() &&
                    mapping.microseconds < best.microseconds)
                    best = mapping;
            }
        }
    } while (std::next_permutation(mapping.grid.begin(), mapping.grid.end()));
    return best;
}

void write_contraction(Draft& draft, const Instruction& update, const Mapping& mapping) {
    const std::vector<Operand> operands = operands_of(draft.kernel(), update, mapping);
    const auto parts_of = [&](const std::string& loop) { return draft.kernel().splits.at(loop).parts; };
    const BlockShape block = block_shape(mapping.lanes, mapping.depth);
    const Expr across = draft.knob("across", {mapping.x / mapping.lanes, 8 / mapping.lanes, 4 / mapping.lanes});
    const Expr down = draft.knob("down", {mapping.y, 8, 4});
    draft.distribute(mapping.grid[0], {open_level("g.0"), level(across, "ilp")}, block.columns);
    draft.distribute(mapping.grid[1], {open_level("g.1"), level(down, "ilp")}, block.rows);
    if (mapping.grid.size() > 2) draft.call("tag_inames", {mapping.grid[2] + ":g.2"});
    draft.distribute(mapping.team[0], {open_level("for")}, block.steps, {named("slabs", std::pair(0, 1))});

    Inames sweep;
    for (const auto& loop : {mapping.grid[0], mapping.grid[1], mapping.team[0]}) {
        const Inames parts = parts_of(loop);
        sweep.insert(sweep.end(), parts.begin() + 1, parts.end());
    }
    Inames tiles;
    std::vector<Inames> copy_loops;
    for (const auto& operand : operands) {
        const std::string& array = operand.cell->name;
        const std::string tile = tiles.emplace_back(draft.kernel().fresh_name(array + "_tile"));
        Inames& loops = copy_loops.emplace_back(operand.cell->args.size());
        loops[operand.outer_subscript] = draft.kernel().fresh_name(array + "_outer");
        loops[operand.reduced_subscript] = draft.kernel().fresh_name(array + "_inner");
        draft.call("add_prefetch", {array, join(sweep), loops, named("temporary_name", tile),
                                    named("temporary_address_space", "local")});
    }
    draft.call("pad_tiles", {join(tiles)});
    const auto times = [](std::int64_t factor, const Expr& value) {
        return make(ir::Op::Multiply, {ir::integer(factor), value});
    };
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const Operand& operand = operands[i];
        const auto& [outer_levels, reduced_levels] =
            operand.runs_along_steps() ? block.copy_along_steps : block.copy_across_steps;
        draft.distribute(copy_loops[i][operand.outer_subscript], {open_level("unr")}, outer_levels);
        draft.distribute(copy_loops[i][operand.reduced_subscript], {open_level("unr")}, reduced_levels);
        const Expr row = operand.runs_along_steps() ? ir::integer(mapping.depth)
                         : operand.grid_axis == 0   ? times(side * mapping.lanes, across)
                                                    : times(side, down);
        const Expr padded_row = make(ir::Op::Add, {row, ir::integer(spare_cells)});
        draft.call("add_padding", {tiles[i], 0, times(gpu_vector_bytes / mapping.lanes, padded_row)});
    }
    draft.call("double_buffer", {join(tiles), parts_of(mapping.team[0])[0]});
}

}  // namespace polyc::autoschedule
