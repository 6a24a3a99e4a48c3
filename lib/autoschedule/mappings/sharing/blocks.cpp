// Several blocks share each row, since rows are few or too long for one. On sm_90 they can be a cluster, which reduces
// within its launch. Otherwise each reduction leaves parts in memory, and the next launch combines them.

#include <cmath>

#include "autoschedule/mappings/held_rows.h"
#include "autoschedule/mappings/online/online_maximum.h"
#include "autoschedule/mappings/sharing/sharing.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

/// Blocks of `x` by `y` threads. They take turns at `outer`, which is on l.1 too, or else at the team's loops.
struct SharedRows {
    Shape shape;
    Inames outer;
    std::int64_t blocks = 1;
    /// The cell at whose row the vectors are shifted, or null. A shift cannot outlive its launch.
    Expr shifted_at;

    const Inames& across_blocks() const { return outer.empty() ? shape.team : outer; }
    SharedRows renamed(const Site& site) const {
        return {site.renamed(shape), site.renamed(outer), blocks, shifted_at};
    }

    ThreadLayout layout() const {
        ThreadLayout layout{shape.grid, shape.team, outer, shape.x, shape.y, shape.lanes, shape.depth};
        layout.sharing_blocks = outer.empty() ? blocks : 1;
        layout.shifted_at = shifted_at;
        return layout;
    }
    Load load(const Parallelism& launch) const {
        const Load load = load_of(launch, layout());
        return outer.empty() ? load : in_blocks(load, static_cast<double>(blocks));
    }
};

/// Returns the loop that goes across the blocks.
std::string deal_out(const Site& site, const SharedRows& rows, const Literal& blocks) {
    const Shape& shape = rows.shape;
    Draft& draft = site.draft();
    Levels along = {open_level("for"), level(shape.x, "l.0")};
    if (shape.depth > 1) along.insert(along.begin() + 1, level(shape.depth, "unr"));
    if (rows.outer.empty()) {
        along.insert(along.begin() + 1, level(blocks, "g.0"));
    } else {
        draft.distribute(join(rows.outer), {open_level("for"), level(blocks, "g.0")},
                         shape.y > 1 ? Levels{level(shape.y, "l.1")} : Levels());
    }
    draft.distribute(join(shape.team), along, vector_level(shape.lanes),
                     rows.shifted_at ? std::vector{named("align", rows.shifted_at->name)} : std::vector<Literal>());
    place_beside_blocks(site, shape.grid);
    return draft.kernel().splits.at(rows.across_blocks()[0]).parts[1];
}

void offer_cluster(const Parallelism& launch, const SharedRows& rows, Mappings& offers) {
    const auto write = [analysed = rows](const Site& site) {
        const SharedRows own = analysed.renamed(site);
        site.describe(cat("a cluster of blocks shares {}", join(own.across_blocks())));
        site.draft().call("cluster_blocks", {deal_out(site, own, cluster_knob(site, own.blocks))});
    };
    offers.push_back({"rows in clusters", write, {with_exchanges(rows.load(launch), launch)}});
}

void offer_held_in_cluster(const Parallelism& launch, SharedRows rows, const HeldRows& held, Mappings& offers) {
    rows.shape.depth = ceil_divide(held.vectors, rows.shape.x * rows.blocks);
    ThreadLayout layout = rows.layout();
    if (!make_room(layout, held)) return;
    // Fewer than 3 blocks on a multiprocessor leave it with nothing to load while they wait for their clusters.
    constexpr std::int64_t registers_of_three = (1 << 16) / 3;
    if (layout.registers * layout.x > registers_of_three && rows.blocks < most_cluster_blocks) return;
    const auto write = [analysed = rows, held](const Site& site) {
        const SharedRows own = analysed.renamed(site);
        site.describe(cat("a cluster of blocks holds a row of {} in its registers", held.rows[0].array));
        const Expr threads = site.threads_knob(own.shape.x, 1);
        const Expr turn = ir::integer(own.blocks) * threads;
        const Expr steps = make(Op::FloorDivide, {make(Op::Add, {ir::integer(held.vectors - 1), turn}), turn});
        hold_rows(site, own.shape, held, {level(own.blocks, "g.0"), level(steps, "unr"), level(threads, "l.0")});
        place_beside_blocks(site, own.shape.grid);
        site.draft().call("cluster_blocks", {site.draft().kernel().splits.at(own.shape.team[0]).parts[0]});
        // Each block waits for the slowest load of its cluster. But another launch might read the array in other ways,
        // and shifted rows lose more than they gain.
        if (site.within().empty() && held.rows[0].is_aligned)
            site.draft().call("prefetch_to_cache", {held.rows[0].array});
    };
    offers.push_back({"rows in a cluster's registers", write, {with_exchanges(load_of(launch, layout), launch)}});
}

std::vector<Span> statements_in(const Parallelism& launch) {
    const Analysis& analysis = launch.analysis();
    std::vector<Span> statements;
    for (const std::size_t i : launch.members()) {
        if (statements.empty() || analysis.instruction(i).statement_id() != analysis.instruction(i - 1).statement_id())
            statements.push_back({i, i});
        statements.back().end = i + 1;
    }
    return statements;
}

/// Where a launch has to end besides those that `realize_reduction` ends: a scalar that outlives its launch is written
/// by one block, so all can only read it in the next. Nothing if no such cuts will do.
std::optional<std::vector<std::size_t>> cuts_between_reductions(const Parallelism& launch, const Inames& shared) {
    const Analysis& analysis = launch.analysis();
    const auto is_shared = [&](std::size_t i) {
        return any_of(shared, [&](const std::string& loop) { return launch.has(i, loop); });
    };
    std::vector<std::size_t> cuts;
    NameSet unsent;  // The scalars that the present launch has set outside the shared loops.
    bool has_used_them = false;
    bool has_reduced = false;
    const NameSet bounds = analysis.kernel().bounding_scalars();
    for (const Span statement : statements_in(launch)) {
        bool is_spread = false;
        bool reads_them = false;
        for (std::size_t i = statement.first; i < statement.end; ++i) {
            const Instruction& one = analysis.instruction(i);
            // A bound stays in its thread, so only the first launch can have one.
            if (!one.bounds.empty() && (one.kind != Instruction::Kind::Update || has_reduced)) return std::nullopt;
            is_spread = is_spread || (one.kind == Instruction::Kind::Start && !is_shared(i));
            reads_them = reads_them || (is_shared(i) && any_of(variables_read(one), [&](const std::string& name) {
                                            return unsent.contains(name);
                                        }));
        }
        if (is_spread && has_used_them) return std::nullopt;
        if (is_spread && reads_them) {
            cuts.push_back(statement.first);
            unsent.clear();
        }
        has_used_them = has_used_them || (reads_them && !is_spread);
        has_reduced = has_reduced || is_spread;
        for (const auto& target : analysis.instruction(statement.end - 1).targets)
            if (!is_shared(statement.end - 1) && !bounds.contains(target->name)) unsent.insert(target->name);
    }
    return cuts;
}

void write_launches_of(const Site& site, const SharedRows& rows, const std::vector<std::size_t>& cuts,
                       const Inames& host) {
    Draft& draft = site.draft();
    const ir::Kernel& analysed = site.analysis().kernel();
    site.describe(cat("many blocks share {}, and a second launch combines their parts", join(rows.across_blocks())));
    std::size_t first = site.span().first;
    for (const std::size_t cut : cuts)
        draft.call("add_barrier", {match_of(analysed, {std::exchange(first, cut), cut}),
                                   match_of(analysed, {cut, site.span().end}), named("within_inames", join(host))});
    deal_out(site, rows, draft.knob("blocks", {rows.blocks, ceil_divide(rows.blocks, 2), 2 * rows.blocks}));
    Inames statements;
    for (const auto& member : site.members())
        if (member.kind == Instruction::Kind::Update) add_once(statements, member.statement_id());
    draft.call("realize_reduction", {named("insn_id_filter", join(statements))});
}

/// For so many passes over the rows, of which each finds in the L2 cache what fits there, and nothing nearer.
Load in_passes(Load load, const Parallelism& launch, std::size_t passes) {
    const Analysis& analysis = launch.analysis();
    const double read = bytes_of(analysis, launch.span(), false);
    const double written = bytes_of(analysis, launch.span(), true);
    const double all = static_cast<double>(passes) * read + written;
    load.cache_bytes = std::max(load.cache_bytes, all / load.blocks);
    load.memory_bytes = std::min(load.memory_bytes, read + written);
    if (passes > 1 && read > analysis.card().cache_bytes / 2) load.memory_bytes = all;
    return load;
}

/// Whether it ends in a loop over the row, and not in a reduction's result.
bool writes_rows(const Parallelism& launch, const Inames& team) {
    return any_of(team, [&](const std::string& loop) { return launch.has(launch.span().end - 1, loop); });
}

void offer_launches(const Parallelism& launch, const SharedRows& rows, const std::vector<std::size_t>& cuts,
                    Mappings& offers) {
    const Load load =
        in_passes(rows.load(launch), launch, cuts.size() + (writes_rows(launch, rows.shape.team) ? 2 : 1));
    Load merge = merging(load.blocks / static_cast<double>(rows.blocks), load.threads);
    merge.count = static_cast<double>(2 * cuts.size() + 1);
    const auto write = [rows, cuts, host = launch.host()](const Site& site) {
        write_launches_of(site, rows.renamed(site), cuts, site.renamed(host));
    };
    offers.push_back({"blocks", write, {load, merge}});
}

/// Each block takes a maximum and sums of one tile, and every block of the second launch combines those of its row.
void write_spans(const Site& site, const Shape& shape, const OnlineMaximum& maximum) {
    Draft& draft = site.draft();
    site.describe(cat("many blocks take {} and its sums in one pass, and a second launch combines them", maximum.peak));
    const std::string all = match_of(site.analysis().kernel(), site.span());
    const Instruction& compares = site.members()[maximum.update - site.span().first];
    const std::string spans = cat("id:{}_spans", compares.statement_id());
    Inames reduced;
    Inames written;
    for (const auto& member : site.members()) {
        if (member.inames.size() == shape.grid.size()) continue;
        if (member.kind == Instruction::Kind::Update) add_once(reduced, member.inames.back());
        if (member.kind != Instruction::Kind::Update) add_once(written, member.inames.back());
    }
    const Expr threads = site.threads_knob(shape.x, 1);
    const Expr tile = ir::integer(shape.depth * shape.lanes) * threads;
    const Levels within_tile = {level(shape.depth, "unr"), level(threads, "l.0")};
    const Inames tiles = take_online(draft, {maximum.peak, tile, named("span", tile)});
    const auto is_in_tile = [&](const Instruction& one) { return one.has_iname(tiles[0]); };
    const std::string span = std::ranges::find_if(draft.kernel().instructions, is_in_tile)->inames[shape.grid.size()];
    draft.call("add_barrier", {spans, all, named("within_inames", "")});
    draft.distribute(join(tiles), within_tile, vector_level(shape.lanes));
    draft.distribute(join(reduced), {open_level("for")}, {level(threads, "l.0")});
    if (!written.empty())
        draft.distribute(join(written), {open_level("g.0"), within_tile[0], within_tile[1]}, vector_level(shape.lanes));
    draft.call("tag_inames", {span + ":g.0"});
    place_beside_blocks(site, shape.grid);
}

void offer_spans(const Parallelism& launch, SharedRows rows, const OnlineMaximum& maximum, Mappings& offers) {
    Shape& shape = rows.shape;
    const double vectors = longest_of(launch, shape.team) / static_cast<double>(shape.lanes);
    rows.blocks = static_cast<std::int64_t>(std::ceil(vectors / static_cast<double>(shape.x * shape.depth)));
    const Load load = in_passes(rows.load(launch), launch, writes_rows(launch, shape.team) ? 2 : 1);
    offers.push_back({"spans",
                      [shape, maximum](const Site& site) { write_spans(site, site.renamed(shape), maximum); },
                      {load, merging(load.blocks / static_cast<double>(rows.blocks), load.threads)}});
}

/// Whether the only reductions are a maximum and one more, in loops that nothing else is in.
bool is_one_online_sum(const Parallelism& launch, const Shape& shape) {
    const Analysis& analysis = launch.analysis();
    const auto is_update = [&](std::size_t i) { return analysis.instruction(i).kind == Instruction::Kind::Update; };
    return launch.host().empty() && count_reductions(launch) == 2 && is_update(launch.span().first + 1) &&
           all_of(shape.team, [&](const std::string& loop) {
               const auto users = filtered(launch.members(), [&](std::size_t i) { return launch.has(i, loop); });
               return all_of(users, is_update) || !any_of(users, is_update);
           });
}

/// Blocks of so many threads, if there are turns enough for each.
std::optional<SharedRows> with_blocks(const Parallelism& launch, SharedRows rows, std::int64_t threads,
                                      std::int64_t blocks) {
    Shape& shape = rows.shape;
    const double vectors = longest_of(launch, shape.team) / static_cast<double>(shape.lanes);
    const double turns = longest_of(launch, rows.outer);
    // Any other loop around the team's is simply run through by every block.
    if (turns < static_cast<double>(blocks) && vectors > turns) rows.outer = {};
    shape.x = rows.outer.empty() ? threads : std::min(threads, power_of_two_above(vectors / 4));
    shape.y = threads / shape.x;
    const double most =
        rows.outer.empty() ? vectors / static_cast<double>(threads) : turns / static_cast<double>(shape.y);
    rows.blocks = std::min(blocks, static_cast<std::int64_t>(most));
    const double steps =
        vectors / static_cast<double>(shape.x * (rows.outer.empty() ? std::max<std::int64_t>(rows.blocks, 1) : 1));
    shape.depth = steps > 3 ? 4 : steps > 1.5 ? 2 : 1;
    return rows.blocks > 1 ? std::optional(rows) : std::nullopt;
}

void offer_clusters(const Parallelism& launch, const SharedRows& rows, bool is_flat, Mappings& offers) {
    const HeldRows held = is_flat && rows.shape.lanes > 1 ? find_held_rows(launch, rows.shape) : HeldRows();
    for (std::int64_t blocks = 2; blocks <= most_cluster_blocks; blocks *= 2) {
        for (const std::int64_t threads : {256, 512, 1024}) {
            const auto one = with_blocks(launch, rows, threads, blocks);
            if (!one || one->blocks < blocks) continue;
            // The largest blocks are hard to place side by side, so more blocks come first.
            if (threads == 1024 && blocks < most_cluster_blocks) continue;
            if (!held.rows.empty()) offer_held_in_cluster(launch, *one, held, offers);
            offer_cluster(launch, *one, offers);
        }
    }
}

void offer_second_launches(const Parallelism& launch, const SharedRows& rows, bool is_flat, Mappings& offers) {
    constexpr std::int64_t threads = 256;
    double results = 1;
    for (const auto& loop : rows.shape.grid) results *= launch.trips(loop);
    const auto filling = static_cast<std::int64_t>(threads_of(launch.analysis().card()) / threads / results);
    for (const std::int64_t blocks : {filling, filling / 2, filling / 4}) {
        const auto one = with_blocks(launch, rows, threads, blocks);
        const auto cuts = one ? cuts_between_reductions(launch, one->across_blocks()) : std::nullopt;
        if (!one || !cuts || !can_end_launch_within(launch, rows.shape.grid, one->across_blocks())) continue;
        offer_launches(launch, *one, *cuts, offers);
        if (blocks != filling || !is_flat || cuts->size() != 1 || !is_one_online_sum(launch, rows.shape)) continue;
        if (const auto maximum = find_online_maximum(launch, rows.shape.team))
            offer_spans(launch, *one, *maximum, offers);
    }
}

}  // namespace

void offer_blocks(const Parallelism& launch, Mappings& offers) {
    constexpr double shortest_row = 4096;
    const Inames& outermost = launch.outermost();
    if (outermost.size() > 2 || count_reductions(launch) == 0) return;
    SharedRows rows{{outermost, choose_team(launch, outermost, true)}};
    const Inames& team = rows.shape.team;
    Inames parallel = outermost;
    append(parallel, team);
    rows.outer = choose_team(launch, parallel, false);
    const auto is_in = [&](std::size_t i, const Inames& loops) {
        return any_of(loops, [&](const std::string& loop) { return launch.has(i, loop); });
    };
    const auto is_dealt_out = [&](std::size_t i) { return !is_in(i, team) || is_in(i, rows.outer); };
    if (team.empty() || longest_of(launch, team) * longest_of(launch, rows.outer) < shortest_row ||
        !blocks_can_share(launch, outermost, team))
        return;
    if (!all_of(launch.members(), is_dealt_out) || !blocks_can_share(launch, outermost, rows.outer)) rows.outer = {};
    const bool is_flat = parallel.size() == launch.loops().size();
    rows.shape.lanes = lanes_along(launch, team, parallel);
    const Expr unaligned = rows.shape.lanes > 1 ? unaligned_row(launch, team, rows.shape.lanes) : nullptr;
    if (has_clusters(launch.analysis())) {
        SharedRows shifted = rows;
        shifted.shifted_at = unaligned;
        offer_clusters(launch, shifted, is_flat, offers);
    }
    if (unaligned) rows.shape.lanes = 1;
    offer_second_launches(launch, rows, is_flat, offers);
}

}  // namespace polyc::autoschedule
