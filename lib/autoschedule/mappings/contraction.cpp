// Reductions in which one operand is the same for a whole row of results, and another for a whole column. They go
// through shared memory, and each thread has `x` by `y` results along the first two grid loops.

#include <cmath>

#include "autoschedule/mappings/mapping.h"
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
    std::size_t grid_axis;  ///< Of the shape.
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
std::vector<Operand> operands_of(const ir::Kernel& kernel, const Instruction& update, const Shape& shape) {
    const Inames loops = {shape.grid[0], shape.grid[1], shape.team[0]};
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

std::int64_t tile_bytes(const std::vector<Operand>& operands, const Shape& shape) {
    std::int64_t cells = 0;
    for (const auto& operand : operands) {
        const std::int64_t length = side * (operand.grid_axis == 0 ? shape.x : shape.y);
        cells += length * shape.depth + spare_cells * (operand.runs_along_steps() ? length : shape.depth);
    }
    return 2 * cells * gpu_vector_bytes / shape.lanes;
}

/// A multiprocessor's time goes to arithmetic or to reading shared memory, and the two mostly overlap.
Load load_of_tiles(const Analysis& analysis, Span span, const Shape& shape) {
    constexpr double warps = side * side / static_cast<double>(warp_size);
    const auto x = static_cast<double>(shape.x);
    const auto y = static_cast<double>(shape.y);
    double blocks = std::ceil(analysis.trips(span, shape.grid[0]) / (side * x)) *
                    std::ceil(analysis.trips(span, shape.grid[1]) / (side * y));
    if (shape.grid.size() > 2) blocks *= analysis.trips(span, shape.grid[2]);
    const double arithmetic = warps * x * y / 4;
    const double reading = warps * (x + y) / 2;
    const double steps = analysis.trips(span, shape.team[0]);
    const double turns = std::ceil(blocks / static_cast<double>(analysis.card().multiprocessors));
    // While one block waits at its barrier, only another can work.
    const double waiting = turns > 1 ? 20 : 35;
    const double cycles = std::max(arithmetic, reading) + std::min(arithmetic, reading) / 3 + waiting / turns;
    return {.blocks = blocks, .threads = side * side, .cycles = (steps + 2 * side) * cycles};
}

void write_contraction(const Site& site, const Shape& shape) {
    Draft& draft = site.draft();
    site.describe("tiles in shared memory, and a square of results in each thread's registers");
    const Instruction& update =
        *std::ranges::find_if(site.members(), [&](const auto& one) { return one.has_iname(shape.team[0]); });
    const std::vector<Operand> operands = operands_of(draft.kernel(), update, shape);
    const auto parts_of = [&](const std::string& loop) { return draft.kernel().splits.at(loop).parts; };
    const BlockShape block = block_shape(shape.lanes, shape.depth);
    const Expr across = draft.knob("across", {shape.x / shape.lanes, 8 / shape.lanes, 4 / shape.lanes});
    const Expr down = draft.knob("down", {shape.y, 8, 4});
    draft.distribute(shape.grid[0], {open_level("g.0"), level(across, "ilp")}, block.columns);
    draft.distribute(shape.grid[1], {open_level("g.1"), level(down, "ilp")}, block.rows);
    if (shape.grid.size() > 2) draft.call("tag_inames", {shape.grid[2] + ":g.2"});
    draft.distribute(shape.team[0], {open_level("for")}, block.steps, {named("slabs", std::pair(0, 1))});

    Inames sweep;
    for (const auto& loop : {shape.grid[0], shape.grid[1], shape.team[0]}) {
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
        const Expr row = operand.runs_along_steps() ? ir::integer(shape.depth)
                         : operand.grid_axis == 0   ? times(side * shape.lanes, across)
                                                    : times(side, down);
        const Expr padded_row = make(ir::Op::Add, {row, ir::integer(spare_cells)});
        draft.call("add_padding", {tiles[i], 0, times(gpu_vector_bytes / shape.lanes, padded_row)});
    }
    draft.call("double_buffer", {join(tiles), parts_of(shape.team[0])[0]});
}

}  // namespace

void offer_contractions(const Parallelism& launch, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    const Span span = launch.span();
    const Inames& independent = launch.outermost();
    Inames outer = launch.host();
    append(outer, independent);
    const Inames inner = analysis.loops_in(span, outer);
    if (independent.size() < 2 || independent.size() > 3 || inner.size() != 1) return;
    const auto update = lone_update(analysis, span, inner[0]);
    if (!update || analysis.trips(span, inner[0]) < side) return;
    Shape shape{independent, inner};
    std::sort(shape.grid.begin(), shape.grid.end());
    do {
        const auto stores_along_warp = [&](const ir::Access& access) {
            return !access.is_write || analysis.stride(access, shape.grid[0]) != Stride::Scattered;
        };
        const std::vector<Operand> operands = operands_of(analysis.kernel(), analysis.instruction(*update), shape);
        if (operands.empty() || analysis.trips(span, shape.grid[0]) < 2 * side ||
            analysis.trips(span, shape.grid[1]) < 2 * side)
            continue;
        std::int64_t cell_bytes = 4;
        for (const auto& access : analysis.array_accesses(*update))
            cell_bytes = std::max(cell_bytes, analysis.cell_bytes(access));
        shape.lanes = gpu_vector_bytes / cell_bytes;
        const double penalty = all_of(analysis.array_accesses(span.end - 1), stores_along_warp) ? 1 : 1.25;
        for (shape.x = shape.lanes; shape.x <= 8; shape.x += shape.lanes) {
            for (shape.y = 2; shape.y <= 8; shape.y += 2) {
                // The tensor cores use up a short tile before the next has arrived. Two blocks still have to fit.
                shape.depth = 2 * side;
                if (shape.lanes != 2 || 2 * tile_bytes(operands, shape) > analysis.calls().target.most_shared_bytes())
                    shape.depth = side;
                if (tile_bytes(operands, shape) > analysis.calls().target.most_shared_bytes()) continue;
                Load load = load_of_tiles(analysis, span, shape);
                load.cycles *= penalty;
                offers.push_back(
                    {"tiles", [shape](const Site& site) { write_contraction(site, site.renamed(shape)); }, {load}});
            }
        }
    } while (std::next_permutation(shape.grid.begin(), shape.grid.end()));
}

}  // namespace polyc::autoschedule
