// Sums of products over one long loop and a small window of others, as in a convolution, on the tensor cores. The grid
// has the loops of the rows, the columns and the warps, and perhaps one more. The team has the long loop, and then the
// window.

#include <cmath>
#include <numeric>

#include "autoschedule/mappings/tensor_products.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

constexpr std::int64_t warps_over_window = 8;
constexpr std::int64_t longest_side = 64;
// Of one multiprocessor.
constexpr double cycles_for_tiles = 21e3;
constexpr double terms_per_cycle = 270;

bool uses_loop(const Expr& factor, const std::string& loop) {
    return variables_in(inline_rules(factor)).contains(loop);
}

/// The input of which a factor is a cell, or else a rule that chooses between such a cell and zero.
const ir::Variable* input_of(const ir::Kernel& kernel, const Expr& factor) {
    const auto name = factor->op == Op::Element || factor->op == Op::RuleUse
                          ? ir::array_chosen_from(inline_rules(factor))
                          : std::nullopt;
    return name && !kernel.written_variables().contains(*name) &&
                   std::all_of(factor->args.begin() + (factor->op == Op::RuleUse ? 1 : 0), factor->args.end(),
                               ir::is_affine)
               ? &kernel.variable(*name)
               : nullptr;
}

/// Of the loops that `fits`, the one with the most iterations.
std::string longest_fitting(const Analysis& analysis, Span span, const Inames& loops,
                            const std::function<bool(const std::string&)>& fits) {
    std::string longest;
    for (const auto& loop : loops)
        if (fits(loop) && (longest.empty() || analysis.trips(span, loop) >= analysis.trips(span, longest)))
            longest = loop;
    return longest;
}

/// So that no tile is mostly surplus.
std::int64_t even_share(double count, std::int64_t unit) {
    const double tiles = std::ceil(count / longest_side);
    return static_cast<std::int64_t>(std::ceil(count / tiles / static_cast<double>(unit))) * unit;
}

std::int64_t length_of(const ir::Kernel& kernel, const Set& domain, const std::string& loop) {
    return (domain & kernel.context()).range(Affine::name(loop)).length().value_or(std::numeric_limits<int>::max());
}

/// Lanes go along the last long axis, and warps along the longest of the rest. A `vec` level, even of one lane, has a
/// thread start a batch of loads before it waits for the first.
void spread_copy(Draft& draft, const std::string& tile) {
    constexpr std::int64_t most_loads = 48;
    const Instruction fill =
        *std::ranges::find_if(draft.kernel().instructions, [&](const Instruction& one) { return one.writes(tile); });
    std::map<std::string, std::int64_t> lengths;
    Inames loops;
    for (const auto& index : fill.targets[0]->args)
        lengths[loops.emplace_back(index->name)] = length_of(draft.kernel(), fill.domain, index->name);
    const auto take = [&](Inames::iterator loop) { return std::exchange(*loop, ""); };
    const auto is_shorter = [&](const std::string& a, const std::string& b) { return lengths[a] < lengths[b]; };
    const auto last_long =
        std::find_if(loops.rbegin(), loops.rend(), [&](const auto& loop) { return lengths[loop] >= 16; });
    const std::string lanes =
        take(last_long == loops.rend() ? std::ranges::max_element(loops, is_shorter) : std::prev(last_long.base()));
    const std::string warps = take(std::ranges::max_element(loops, is_shorter));
    std::int64_t loads = ceil_divide(lengths[lanes], warp_size);
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
        if (loop->empty() || loads * lengths[*loop] > most_loads) continue;
        loads *= lengths[*loop];
        draft.call("tag_inames", {*loop + ":ilp"});
    }
    const std::int64_t batch =
        std::gcd(ceil_divide(lengths[warps], warps_over_window),
                 power_of_two_above(static_cast<double>(ceil_divide(most_loads + 1, loads))) / 2);
    if (!warps.empty())
        draft.distribute(warps, {open_level("for"), level(batch, "ilp")}, {level(warps_over_window, "l.2")});
    draft.distribute(lanes, {open_level("ilp")}, {level(8, "l.1"), level(4, "l.0"), level(1, "vec")});
}

/// With the terms along its rows, and those in different banks, a warp loads its fragments whole.
void turn_to_terms(Draft& draft, const std::string& tile, const std::vector<Expr>& subscripts,
                   const std::string& across, const Shape& shape, std::int64_t cell_bytes) {
    const auto axis_of = [&](const std::string& loop) {
        return std::ranges::find_if(subscripts, [&](const Expr& index) { return variables_in(index).contains(loop); }) -
               subscripts.begin();
    };
    const std::ptrdiff_t along = axis_of(draft.kernel().splits.at(shape.team[0]).parts.back());
    const std::ptrdiff_t down = axis_of(draft.kernel().splits.at(across).parts.back());
    if (along == down || std::max(along, down) == std::ssize(subscripts)) return;
    Inames levels;
    for (std::ptrdiff_t axis = 0, outer = std::ssize(subscripts); axis < std::ssize(subscripts); ++axis)
        levels.push_back(cat("N{}", axis == along ? 0 : axis == down ? 1 : --outer));
    draft.call("tag_array_axes", {tile, join(levels)});
    draft.call("add_padding", {tile, down, shape.depth * cell_bytes + gpu_vector_bytes});
}

void write_window_product(const Site& site, const Shape& shape) {
    Draft& draft = site.draft();
    site.describe("tiles that hold a window, which the tensor cores multiply");
    const Instruction& update = *std::ranges::find(site.members(), Instruction::Kind::Update, &Instruction::kind);
    const auto& grid = shape.grid;
    const ir::Kernel typed = draft.typed();
    draft.distribute(grid[0], {open_level("g.0")}, {level(shape.y / 8, "ilp"), level(8, "l.1")});
    draft.distribute(grid[1], {open_level(grid.size() > 3 ? "for" : "g.2")},
                     {level(shape.x / 8, "ilp"), level(4, "l.0"), level(2, "vec")});
    draft.distribute(grid[2], {open_level("g.1")}, {level(warps_over_window, "l.2")});
    if (grid.size() > 3) draft.call("tag_inames", {grid[3] + ":g.2"});
    draft.call("split_iname", {shape.team[0], shape.depth});
    const Inames terms = draft.kernel().splits.at(shape.team[0]).parts;
    Inames nest = shape.team;
    nest[0] = terms[0];
    nest.push_back(terms[1]);
    draft.call("prioritize_loops", {join(nest)});

    Inames tiles;
    for (const auto& factor : update.values[0]->args) {
        Inames sweep = filtered(Inames(shape.team.begin() + 1, shape.team.end()),
                                [&](const auto& loop) { return uses_loop(factor, loop); });
        for (const auto& loop : {grid[0], grid[1], grid[2], shape.team[0]})
            if (uses_loop(factor, loop)) append(sweep, inner_parts(draft, loop));
        const std::string tile = tiles.emplace_back(draft.kernel().fresh_name(input_of(typed, factor)->name + "_tile"));
        draft.call(factor->op == Op::RuleUse ? "precompute" : "add_prefetch",
                   {factor->name, join(sweep), named("temporary_name", tile), named("temporary_address_space", "local"),
                    named("default_tag", Literal())});
    }
    draft.call("use_tensor_cores", {terms[1], named("instruction", "mma.sync")});
    for (std::size_t side = 0; side < tiles.size(); ++side) {
        spread_copy(draft, tiles[side]);
        // Turning the factor that the window slides over would cost its copy more than it saves.
        const Expr& factor = update.values[0]->args[side];
        if (uses_loop(factor, grid[2])) continue;
        const Instruction& sum = *std::ranges::find(draft.kernel().instructions, update.id, &Instruction::id);
        Expr cell;
        visit(sum.values[0],
              [&](const Expr& node) { cell = node->op == Op::Element && node->name == tiles[side] ? node : cell; });
        turn_to_terms(draft, tiles[side], cell->args, grid[uses_loop(factor, grid[0]) ? 0 : 1], shape,
                      static_cast<std::int64_t>(size_of(known_type(input_of(typed, factor)->type))));
    }
}

}  // namespace

void offer_window_products(const Parallelism& launch, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    const Span span = launch.span();
    const Inames& independent = launch.outermost();
    constexpr std::int64_t largest_window = 25;
    const ir::Kernel& kernel = analysis.kernel();
    const Target& target = analysis.calls().target;
    if (!target.has(Feature::MemoryBarrier) || target.is_portable()) return;
    Inames outer = launch.host();
    append(outer, independent);
    const Inames inner = analysis.loops_in(span, outer);
    std::vector<const Instruction*> inside;
    for (std::size_t i = span.first; i < span.end; ++i)
        if (any_of(inner, [&](const auto& loop) { return analysis.instruction(i).has_iname(loop); }))
            inside.push_back(&analysis.instruction(i));
    if (independent.size() < 3 || independent.size() > 4 || inside.size() != 1 || !is_plain_sum(*inside[0]) ||
        inside[0]->values[0]->op != Op::Multiply)
        return;
    const Instruction& update = *inside[0];
    std::vector<Expr> factors = update.values[0]->args;
    const ir::Variable* first = input_of(kernel, factors[0]);
    const ir::Variable* second = input_of(kernel, factors[1]);
    if (first == nullptr || second == nullptr || first == second || first->type != second->type ||
        !is_narrow_factor(first->type, analysis.calls().target))
        return;

    const auto longest = [&](const Inames& loops, const auto& fits) {
        return longest_fitting(analysis, span, loops, fits);
    };
    const std::string terms =
        longest(inner, [&](const auto& loop) { return uses_loop(factors[0], loop) && uses_loop(factors[1], loop); });
    const std::string columns = longest(independent, [&](const auto& loop) {
        return any_of(analysis.array_accesses(span.end - 1), [&](const ir::Access& access) {
            return access.is_write && analysis.stride(access, loop) == Stride::Unit;
        });
    });
    if (uses_loop(factors[0], columns)) std::swap(factors[0], factors[1]);
    const auto is_only_in = [&](std::size_t side, const std::string& loop) {
        return uses_loop(factors[side], loop) && !uses_loop(factors[1 - side], loop);
    };
    const std::string rows = longest(independent, [&](const auto& loop) { return is_only_in(0, loop); });
    const std::string warps = longest(independent, [&](const auto& loop) {
        return loop != rows && loop != columns && (is_only_in(0, loop) || is_only_in(1, loop));
    });
    if (warps.empty() || !is_only_in(1, columns) ||
        any_of(Inames{terms, rows, columns},
               [&](const auto& loop) { return loop.empty() || analysis.trips(span, loop) < 16; }) ||
        !(update.domain.without(to_name_set(inner)) & update.domain.without(to_name_set(independent)))
             .implies(update.domain))
        return;

    Shape shape{{rows, columns, warps}, {terms}};
    for (const auto& loop : independent) add_once(shape.grid, loop);
    double window = 1;
    for (const auto& loop : inner) {
        if (loop != terms) window *= static_cast<double>(length_of(kernel, update.domain, loop));
        add_once(shape.team, loop);
    }
    if (window > largest_window) return;
    shape.y = even_share(analysis.trips(span, rows), 16);
    shape.x = even_share(analysis.trips(span, columns), 8);
    shape.depth = (window > 9 ? 32 : 64) / static_cast<std::int64_t>(size_of(known_type(first->type)));
    double products = window * analysis.trips(span, terms);
    for (const auto& loop : independent) products *= analysis.trips(span, loop);
    const auto blocks = static_cast<double>(analysis.card().multiprocessors);
    const Load load{.blocks = blocks,
                    .threads = warps_over_window * warp_size,
                    .cycles = cycles_for_tiles + products / blocks / terms_per_cycle};
    offers.push_back(
        {"windows", [shape](const Site& site) { write_window_product(site, site.renamed(shape)); }, {load}});
}

}  // namespace polyc::autoschedule
