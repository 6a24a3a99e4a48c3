// A thread for each iteration of the independent loops, or for a few of them.

#include <cmath>

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

/// What a block takes of a loop. The rest of it goes on the grid, or else is run through.
struct LoopShare {
    std::string loop;
    std::int64_t threads = 1;
    std::int64_t steps = 1;
    bool is_on_grid = true;
};

struct Points {
    /// The first lies along the warps, and has the lanes.
    std::vector<LoopShare> shares;
    std::int64_t lanes = 1;
    /// The cell at whose row the vectors are shifted, or null.
    Expr shifted_at;
    /// Short inner loops that are vectors themselves.
    Inames vector_loops;
    /// The arrays of which a thread stages what it uses in its registers, and the inner loops that those tiles cover.
    Inames tiled;
    Inames window;

    Inames loops() const { return mapped(shares, &LoopShare::loop); }
};

/// Fills a block with threads from the first loops. The first loop that is then left takes `depth` steps at once.
std::vector<LoopShare> share_out(const Parallelism& launch, const Inames& loops, const Points& points,
                                 std::int64_t threads, std::int64_t depth) {
    constexpr std::size_t axes = 3;
    const Target& target = launch.analysis().calls().target;
    std::vector<LoopShare> shares;
    std::vector<std::pair<double, std::size_t>> rests;
    for (const auto& loop : loops) {
        const std::size_t axis = shares.size();
        const double length =
            axis > 0 ? launch.trips(loop)
                     : std::ceil(launch.trips(loop) / static_cast<double>(points.lanes)) + (points.shifted_at ? 1 : 0);
        LoopShare& share = shares.emplace_back(LoopShare{loop});
        if (axis < axes) {
            // The fewest pieces that fit, all equally long. They are whole warps, unless one piece is enough and
            // would then leave over a tenth of its threads idle.
            const auto room = static_cast<double>(std::min(threads, target.most_threads(axis)));
            const double pieces = std::ceil(length / room);
            const bool fills_warps = length >= 0.9 * std::ceil(length / warp_size) * warp_size;
            const double unit = axis == 0 && (pieces > 1 || loops.size() == 1 || fills_warps) ? warp_size : 1;
            share.threads = static_cast<std::int64_t>(std::min(room, std::ceil(length / pieces / unit) * unit));
            threads /= share.threads;
        }
        double rest = std::ceil(length / static_cast<double>(share.threads));
        if (rest >= static_cast<double>(depth)) share.steps = std::exchange(depth, 1);
        rests.emplace_back(rest / static_cast<double>(share.steps), axis);
    }
    std::ranges::sort(rests, std::greater());
    for (std::size_t i = axes; i < rests.size(); ++i) shares[rests[i].second].is_on_grid = false;
    return shares;
}

ThreadLayout layout_of(const Points& points) {
    const auto& shares = points.shares;
    ThreadLayout layout{.along_x = {shares[0].loop}, .x = shares[0].threads, .lanes = points.lanes};
    if (shares.size() > 1) std::tie(layout.along_y, layout.y) = std::pair(Inames{shares[1].loop}, shares[1].threads);
    if (shares.size() > 2) std::tie(layout.along_z, layout.z) = std::tie(shares[2].loop, shares[2].threads);
    for (const LoopShare& share : shares) {
        if (share.is_on_grid) layout.grid.push_back(share.loop);
        if (share.steps > 1) std::tie(layout.unrolled_loop, layout.unrolled) = std::tie(share.loop, share.steps);
    }
    layout.in_vectors = points.vector_loops;
    layout.tiled = to_name_set(points.tiled);
    layout.shifted_at = points.shifted_at;
    return layout;
}

void stage_in_registers(const Site& site, const Points& points, const std::string& array) {
    Draft& draft = site.draft();
    Inames sweep = site.renamed(points.window);
    sweep.push_back(draft.kernel().splits.at(site.renamed(points.shares[0].loop)).parts.back());
    const bool is_written = any_of(site.members(), [&](const Instruction& one) { return one.writes(array); });
    std::vector<Literal> arguments = {array, join(sweep), named("default_tag", "unr"),
                                      named(is_written ? "temporary_scope" : "temporary_address_space", "private")};
    if (is_written) arguments.push_back(named("init_expression", "0"));
    append(arguments, site.within());
    const std::string along = draft.call_for_loops(is_written ? "buffer_array" : "add_prefetch", arguments).back();
    draft.call("tag_inames", {along + ":vec", named("force", true)});
}

void write_points(const Site& site, const Points& points) {
    Draft& draft = site.draft();
    site.describe(cat("a thread for each {}", join(site.renamed(points.loops()))));
    const ThreadLayout layout = layout_of(points);
    for (std::size_t axis = 0, grid_axis = 0; axis < points.shares.size(); ++axis) {
        const LoopShare& share = points.shares[axis];
        const std::string loop = site.renamed(share.loop);
        const std::string outer = share.is_on_grid ? cat("g.{}", grid_axis++) : "for";
        Levels levels = {open_level(outer.c_str())};
        if (share.steps > 1) levels.push_back(level(share.steps, "unr"));
        std::vector<Literal> options;
        if (axis == 0) {
            levels.push_back(level(site.threads_knob(share.threads, layout.y * layout.z), "l.0"));
            // A vector, even of one lane, has a thread start all of its loads before it waits for the first.
            if (points.lanes > 1 || (layout.unrolled > 1 && points.vector_loops.empty()))
                levels.push_back(level(points.lanes, "vec"));
            if (points.lanes * share.steps > 1 && points.shares.size() == 1) options.push_back(last_slab());
            if (points.shifted_at) options.push_back(named("align", points.shifted_at->name));
        } else if (share.threads > 1) {
            levels.push_back(level(share.threads, cat("l.{}", axis).c_str()));
        }
        if (levels.size() > 1) {
            draft.distribute(loop, levels, {}, options);
        } else if (share.is_on_grid) {
            draft.call("tag_inames", {cat("{}:{}", loop, outer)});
        }
    }
    for (const auto& loop : site.renamed(points.vector_loops)) draft.call("tag_inames", {loop + ":vec"});
    for (const auto& loop : site.renamed(points.window)) draft.call("tag_inames", {loop + ":unr"});
    for (const auto& array : points.tiled) stage_in_registers(site, points, array);
}

/// Whether it has a few iterations, the same in any call.
bool is_short(const Parallelism& launch, const std::string& loop) {
    return launch.trips(loop) <= gpu_vector_bytes && all_of(launch.members(), [&](std::size_t i) {
               const Instruction& user = launch.analysis().instruction(i);
               return !user.has_iname(loop) ||
                      user.domain.range(Affine::name(loop)).length() == static_cast<std::int64_t>(launch.trips(loop));
           });
}

/// The short innermost loops that run along the rows of arguments.
Inames short_vector_loops(const Parallelism& launch, const Inames& outer) {
    const Analysis& analysis = launch.analysis();
    return filtered(launch.loops(), [&](const std::string& loop) {
        bool moves_argument = false;
        for (const std::size_t i : launch.members()) {
            if (launch.has(i, loop) && analysis.instruction(i).inames.back() != loop) return false;
            for (const auto& access : analysis.array_accesses(i))
                moves_argument = moves_argument || (analysis.step(access, loop) == 1 &&
                                                    !analysis.kernel().variable(access.expr->name).is_temporary());
        }
        return moves_argument && !contains(outer, loop) && launch.trips(loop) > 1 &&
               launch.count_accesses(loop, Stride::Scattered) == 0 && is_short(launch, loop) &&
               launch.can_be_shared(loop);
    });
}

/// The arguments whose accesses are no vectors by themselves, but together cover a stretch of a row, as the taps of a
/// filter or the two halves of a pair do. Each is only read, or else only written, and then in every cell.
Inames arrays_for_tiles(const Parallelism& launch, const Points& points) {
    constexpr double longest_step = 4;
    const Analysis& analysis = launch.analysis();
    const std::string& along = points.shares[0].loop;
    std::map<std::string, std::vector<const ir::Access*>> uses;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i)) uses[access.expr->name].push_back(&access);
    return filtered(keys(uses), [&](const std::string& array) {
        const ir::Access& first = *uses.at(array)[0];
        const double step = analysis.step(first, along);
        std::vector<Expr> columns;
        bool slides = false;
        for (const ir::Access* access : uses.at(array)) {
            const Instruction& user = analysis.instruction(access->instruction);
            const Expr cell = inline_rules(access->expr);
            if (access->is_write != first.is_write || analysis.step(*access, along) != step || step < 1 ||
                step > longest_step || analysis.stride(*access, along) == Stride::None ||
                !all_of(cell->args, ir::is_affine) ||
                (access->is_write && (!user.predicates.empty() || user.assignment().is_atomic)))
                return false;
            const Expr apart = ir::simplify(cell->args.back() - inline_rules(first.expr)->args.back());
            const bool is_in_same_row =
                std::equal(cell->args.begin(), cell->args.end() - 1, inline_rules(first.expr)->args.begin(),
                           [](const Expr& a, const Expr& b) { return same(a, b); });
            if (!is_in_same_row || apart->op != Op::Integer || std::abs(apart->integer) > points.lanes) return false;
            if (!any_of(columns, [&](const Expr& known) { return same(known, apart); })) columns.push_back(apart);
            slides =
                slides || any_of(points.window, [&](const auto& loop) { return analysis.step(*access, loop) == 1; });
        }
        return !analysis.kernel().variable(array).is_temporary() &&
               (slides || static_cast<double>(columns.size()) >= std::max(step, 2.0));
    });
}

void offer_blocks_of_points(const Parallelism& launch, const Inames& loops, Points points, const char* family,
                            Mappings& offers) {
    // More steps at once hide the latency of memory, where a thread does little else.
    const bool is_flat = launch.loops().size() == loops.size() || !points.vector_loops.empty();
    NameSet read;
    for (const std::size_t i : launch.members())
        for (const auto& access : launch.analysis().array_accesses(i))
            if (!access.is_write &&
                all_of(loops, [&](const auto& loop) { return launch.analysis().step(access, loop) > 0; }))
                read.insert(access.expr->name);
    const auto streams = std::ssize(read);
    for (const std::int64_t block : {256, 128, 64, 32}) {
        for (const std::int64_t depth : {1, 2, 4, 8}) {
            if (depth > 1 &&
                (!is_flat || block < 128 || depth * points.lanes * std::max<std::int64_t>(streams, 1) > 32))
                continue;
            points.shares = share_out(launch, loops, points, block, depth);
            const ThreadLayout layout = layout_of(points);
            if (layout.unrolled < depth) continue;
            offers.push_back({family,
                              [points](const Site& site) { write_points(site, points); },
                              {load_of(launch, layout)},
                              points.tiled.empty() ? loops : Inames()});
        }
    }
}

void offer_points_along(const Parallelism& launch, const Inames& loops, Mappings& offers) {
    offer_blocks_of_points(launch, loops, {}, "points", offers);
    if (const Inames inner = short_vector_loops(launch, loops); !inner.empty())
        offer_blocks_of_points(launch, loops, {.vector_loops = inner}, "points with vectors inside", offers);
    Points points{.shares = {{loops[0]}}, .lanes = lanes_along(launch, {loops[0]}, loops)};
    if (points.lanes == 1) return;
    offer_blocks_of_points(launch, loops, points, "points in vectors", offers);
    if (const Expr row = unaligned_row(launch, {loops[0]}, points.lanes))
        offer_blocks_of_points(launch, loops, {.lanes = points.lanes, .shifted_at = row}, "points in shifted vectors",
                               offers);
    points.window = filtered(launch.loops(), [&](const auto& loop) { return !contains(loops, loop); });
    points.tiled = arrays_for_tiles(launch, points);
    if (!points.tiled.empty() && all_of(points.window, [&](const auto& loop) { return is_short(launch, loop); }))
        offer_blocks_of_points(launch, loops, points, "points with tiles", offers);
}

}  // namespace

void offer_points(const Parallelism& launch, Mappings& offers) {
    offers.push_back({"one thread", [](const Site&) {}, {load_of(launch, {})}});
    std::vector<Inames> orders;
    for (const Inames& candidates : {launch.independent(), launch.outermost()}) {
        const Inames loops = in_memory_order(launch, candidates);
        for (const auto& first : loops) {
            Inames order = {first};
            for (const auto& loop : loops) add_once(order, loop);
            add_once(orders, order);
        }
    }
    for (const Inames& order : orders) offer_points_along(launch, order, offers);
}

}  // namespace polyc::autoschedule
