// Independent points whose rows are too short and too odd for vectors of their own. The loops along the last axes are
// joined into one run, whose vectors reach from row to row.

#include <cmath>

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

struct Run {
    /// Outermost first. All but the first have constant lengths once `sizes` are fixed.
    Inames joined;
    Inames sizes;
    /// The other loops.
    Inames grid;
    /// Of the joined axes, in the array that is written.
    std::vector<Expr> extents;
    std::int64_t lanes = 1;
    std::int64_t threads = 1;
    std::int64_t depth = 1;
    /// How many iterations of the last grid loop a block takes, if one run is too short for it.
    std::int64_t together = 1;
};

bool is_dense_array(const ir::Variable& array) {
    return !array.is_temporary() && array.argument().strides.empty() && !contains(array.shape, nullptr);
}

/// Whether each cell of an array is read so often that single loads of it cost little.
bool is_reused(const Analysis& analysis, const ir::Access& access, const ir::Access& target) {
    constexpr double least_reuse = 8;
    return !access.is_write &&
           least_reuse * analysis.array_bytes(access.expr->name) <= analysis.array_bytes(target.expr->name);
}

bool names_a_loop(const Expr& expr, const Run& run) {
    return any_of(variables_in(expr), [&](const std::string& name) { return contains(run.joined, name); });
}

/// Whether the cells of an access follow each other as the run does.
bool follows_run(const Analysis& analysis, const Expr& cell, const Run& run) {
    const ir::Variable& array = analysis.kernel().variable(cell->name);
    if (!is_dense_array(array) || cell->args.size() < run.joined.size()) return false;
    const std::size_t first = cell->args.size() - run.joined.size();
    for (std::size_t axis = 0; axis < cell->args.size(); ++axis) {
        const Expr& index = cell->args[axis];
        const bool fits = axis < first ? !names_a_loop(index, run)
                                       : same(index, ir::variable(run.joined[axis - first])) &&
                                             same(array.shape[axis], run.extents[axis - first]);
        if (!fits) return false;
    }
    return true;
}

/// The run along the last axes of a cell that is written, if its rows have no vectors and the run has.
std::optional<Run> run_along(const Parallelism& launch, const ir::Access& target) {
    constexpr std::int64_t long_enough = 1 << 14;
    const Analysis& analysis = launch.analysis();
    const ir::Variable& array = analysis.kernel().variable(target.expr->name);
    const auto is_plain_loop = [&](const Expr& index) {
        return index->op == Op::Variable && contains(launch.independent(), index->name);
    };
    if (!is_dense_array(array) || array.shape.size() < 2 || !all_of(target.expr->args, is_plain_loop)) return {};
    Run run{.grid = mapped(target.expr->args, &ir::Node::name)};
    if (to_name_set(run.grid) != to_name_set(launch.loops()) || run.grid.size() != launch.loops().size()) return {};
    run.lanes = gpu_vector_bytes;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i))
            if (!is_reused(analysis, access, target))
                run.lanes = std::min(run.lanes, gpu_vector_bytes / analysis.cell_bytes(access));

    ir::Values exact;
    for (const auto& [name, range] : analysis.calls().sizes)
        if (range.length() == 1) exact[name] = range.high.value_or(0);
    for (std::int64_t cells = 1;;) {
        const Expr& extent = array.shape[run.grid.size() - 1];
        run.extents.insert(run.extents.begin(), extent);
        run.joined.insert(run.joined.begin(), run.grid.back());
        run.grid.pop_back();
        const std::int64_t length = evaluate(extent, exact).value_or(0);
        const bool is_whole =
            length > 0 && length <= longest_short_row && static_cast<double>(length) == launch.trips(run.joined[0]);
        if (run.joined.size() == 1 && (!is_whole || length % run.lanes == 0)) return {};
        const bool is_aligned = analysis.divisor(extent * ir::integer(cells), run.lanes) == run.lanes;
        if (run.grid.empty() || (is_aligned && cells * length >= long_enough)) return run;
        if (!is_whole) return is_aligned ? std::optional(run) : std::nullopt;
        for (const auto& size : variables_in(extent)) add_once(run.sizes, size);
        cells *= length;
    }
}

/// Whether a bound or a condition depends on the place in the run. The lanes of a vector would then go different ways.
bool tests_place(const Instruction& one, const Run& run) {
    const auto compares_loops = [&](const Expr& node) {
        return is_comparison(node->op) && !has_node(node, Op::Element) && names_a_loop(node, run);
    };
    for (const auto* list : {&one.values, &one.predicates})
        for (const Expr& expr : *list)
            if (has_node(inline_rules(expr), compares_loops)) return true;
    return any_of(run.joined, [&](const std::string& loop) {
        const Inames others = filtered(one.inames, [&](const auto& other) { return other != loop; });
        return !(one.domain.without({loop}) & one.domain.without(to_name_set(others))).implies(one.domain);
    });
}

/// Whether each instruction can be in all loops, and each array that does not follow the run is a small one to read.
bool suits_run(const Parallelism& launch, const Run& run, const ir::Access& target) {
    const Analysis& analysis = launch.analysis();
    return all_of(launch.members(), [&](std::size_t i) {
        const Instruction& one = analysis.instruction(i);
        const auto is_cheap = [&](const ir::Access& access) {
            return follows_run(analysis, access.expr, run) || is_reused(analysis, access, target);
        };
        const bool is_in_all = all_of(launch.loops(), [&](const auto& loop) { return launch.has(i, loop); });
        return one.bounds.empty() && !one.assignment().is_atomic && all_of(analysis.array_accesses(i), is_cheap) &&
               (is_in_all || all_of(one.targets, [](const Expr& cell) { return cell->args.empty(); })) &&
               !tests_place(one, run);
    });
}

void write_run(const Site& site, const Run& run) {
    Draft& draft = site.draft();
    const Inames joined = site.renamed(run.joined);
    Inames loops = site.renamed(run.grid);
    site.describe(cat("a thread for each vector of {}, joined", join(joined)));
    for (const auto& name : run.sizes)
        if (!draft.kernel().variable(name).argument().fixed_value)
            draft.call("fix_parameters", {named(name, ir::variable(name))});
    // A scalar is repeated in a loop only if all that read it are there, so they move together.
    for (const auto& loop : joined) {
        const auto outside = filtered(site.members(), [&](const Instruction& one) {
            return !one.has_iname(loop) && any_of(joined, [&](const auto& other) { return one.has_iname(other); });
        });
        if (!outside.empty())
            draft.call("add_inames_to_insn",
                       {loop, join(outside, " or ", [](const auto& one) { return "id:" + one.id; })});
    }
    const std::string name = draft.kernel().fresh_name("cell");
    draft.call("join_inames", {join(joined), name});
    Levels levels = {open_level("g.0")};
    if (run.depth > 1) levels.push_back(level(run.depth, "unr"));
    levels.push_back(level(site.threads_knob(run.threads, run.together), "l.0"));
    draft.distribute(name, levels, vector_level(run.lanes), {last_slab()});
    loops.push_back(name);
    std::ranges::reverse(loops);
    site.place_grid(loops, 1, run.together);
}

double vectors_in(const Parallelism& launch, const Run& run) {
    double cells = 1;
    for (const auto& loop : run.joined) cells *= launch.trips(loop);
    return std::ceil(cells / static_cast<double>(run.lanes));
}

Load load_of_run(const Parallelism& launch, const Run& run) {
    constexpr double schedulers = 4;
    constexpr double for_a_load = 3;
    constexpr double for_a_digit = 3;
    const Analysis& analysis = launch.analysis();
    const auto lanes = static_cast<double>(run.lanes);
    const auto vectors = static_cast<double>(run.threads * run.depth * run.together);
    const auto together = static_cast<double>(run.together);
    Load load{.blocks = std::ceil(vectors_in(launch, run) * together / vectors) / together,
              .threads = run.threads * run.together};
    for (const auto& loop : run.grid) load.blocks *= launch.trips(loop);

    // The loops that stay the same across the lanes of a vector.
    Inames steady = run.joined;
    for (std::int64_t cells = 1; cells % run.lanes != 0 && !steady.empty(); steady.pop_back())
        cells *= static_cast<std::int64_t>(launch.trips(steady.back()));
    double instructions = 0;
    std::set<std::pair<std::string, bool>> passes;
    for (const std::size_t i : launch.members()) {
        const auto is_in_lanes = [&](const std::string& loop) {
            return contains(run.joined, loop) && !contains(steady, loop);
        };
        instructions += analysis.operations(i) * (any_of(analysis.instruction(i).inames, is_in_lanes) ? lanes : 1);
        for (const auto& access : analysis.array_accesses(i)) {
            if (!follows_run(analysis, access.expr, run)) {
                instructions +=
                    (for_a_load + for_a_digit) * (any_of(variables_in(access.expr), is_in_lanes) ? lanes : 1);
                continue;
            }
            instructions += for_a_load + (analysis.cell_bytes(access) < 4 ? lanes : 0);
            if (!passes.emplace(access.expr->name, access.is_write).second) continue;
            load.cache_bytes += vectors * lanes * static_cast<double>(analysis.cell_bytes(access));
            load.memory_bytes += analysis.array_bytes(access.expr->name);
        }
    }
    load.cycles = vectors / warp_size * instructions / schedulers;
    load.chain_microseconds =
        latencies::memory + static_cast<double>(run.depth) * 2 * instructions / analysis.card().megahertz;
    return load;
}

}  // namespace

void offer_runs(const Parallelism& launch, Mappings& offers) {
    constexpr double least_points = 1 << 16;
    constexpr std::size_t other_grid_axes = 2;
    const Analysis& analysis = launch.analysis();
    const std::size_t last = launch.members().back();
    const auto& accesses = analysis.array_accesses(last);
    const auto target = std::ranges::find(accesses, true, &ir::Access::is_write);
    if (target == accesses.end() || !launch.host().empty() || analysis.points(last) < least_points) return;
    auto run = run_along(launch, *target);
    if (!run || run->grid.size() > other_grid_axes || !suits_run(launch, *run, *target)) return;
    for (const double most_threads : {256, 128}) {
        for (const std::int64_t depth : {1, 2}) {
            // The fewest blocks that take the run, all equally full.
            const double threads = std::ceil(vectors_in(launch, *run) / static_cast<double>(depth));
            const double warps = std::ceil(threads / std::ceil(threads / most_threads) / warp_size);
            run->threads = static_cast<std::int64_t>(warps) * warp_size;
            run->depth = depth;
            run->together = run->grid.empty() ? 1 : static_cast<std::int64_t>(most_threads) / run->threads;
            offers.push_back(
                {"runs", [run = *run](const Site& site) { write_run(site, run); }, {load_of_run(launch, *run)}});
        }
    }
}

}  // namespace polyc::autoschedule
