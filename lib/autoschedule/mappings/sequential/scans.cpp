// A loop along which reductions are scans, or whose only dependences are first-order recurrences, is shared like a
// parallel one. `team` has that loop first, and then any others that the same threads share.

#include <cmath>

#include "autoschedule/mappings/sequential/scan_finding.h"
#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "transforms/edits.h"

namespace polyc::autoschedule {
namespace {

/// The subscript, as in `n - 1 - t`, if all that runs along the loop runs down it in that way.
std::optional<Affine> descending_subscript(const Site& site, const std::string& loop) {
    const Analysis& analysis = site.analysis();
    std::optional<Affine> found;
    for (std::size_t i = site.span().first; i < site.span().end; ++i) {
        for (const auto& access : analysis.array_accesses(i)) {
            if (analysis.stride(access, loop) != Stride::Unit) continue;
            const auto index = ir::to_affine(inline_rules(access.expr->args.back()));
            if (!index || !index->floors.empty() || !all_of(index->terms, [&](const auto& term) {
                    return term.first == loop ? term.second == -1 : analysis.kernel().is_parameter(term.first);
                }))
                return std::nullopt;
            if (!found || access.is_write) found = index;
        }
    }
    return found;
}

/// Vectors only run upward. Returns the name that the loop then has.
std::string turned_along_arrays(const Site& site, const std::string& analysed) {
    std::string loop = site.renamed(analysed);
    const auto subscript = descending_subscript(site, analysed);
    if (!subscript) return loop;
    std::string turned = site.draft().kernel().fresh_name(loop + "_back");
    const Expr value = substitute(ir::to_expr(*subscript), {{analysed, ir::variable(loop)}});
    site.draft().call("affine_map_inames", {loop, turned, cat("{} = {}", turned, to_string(value))});
    return turned;
}

void make_scans(const Site& site, const Scans& scans, const std::string& loop) {
    Draft& draft = site.draft();
    if (!scans.statements.empty())
        draft.call("realize_reduction", {named("insn_id_filter", join(scans.statements)), named("force_scan", true),
                                         named("force_outer_iname_for_scan", loop)});
    for (const auto& variable : scans.recurrences) draft.call("make_scan", {variable, loop});
}

/// A scan in a short inner loop keeps its values in registers, if that is unrolled.
void unroll_inner_loops(const Site& site, const Scans& scans, const Shape& shape) {
    constexpr std::int64_t longest = 16;
    const Analysis& analysis = site.analysis();
    Inames tags;
    for (std::size_t i = site.span().first; i < site.span().end && !scans.recurrences.empty(); ++i) {
        const Instruction& one = analysis.instruction(i);
        for (const auto& loop : one.inames) {
            if (loop == scans.loop || contains(shape.grid, loop) || contains(shape.team, loop) ||
                (one.has_iname(scans.loop) && contains(loops_outside(one, scans.loop), loop)))
                continue;
            const auto length = (one.domain & analysis.kernel().context()).range(Affine::name(loop)).length();
            if (length && length <= longest) add_once(tags, site.renamed(loop) + ":unr");
        }
    }
    if (!tags.empty()) site.draft().call("tag_inames", {join(tags)});
}

/// A block that waits for others has no loads under way, so it asks the L2 cache for those of a later block.
void prefetch_inputs(const Site& site, const Scans& scans) {
    constexpr std::int64_t distance = 2 << 20;
    const Analysis analysis = site.analysis().with_followers(scans.loop, scans.reduced);
    Inames inputs;
    for (const auto& [name, accesses] : accesses_by_variable(analysis.kernel())) {
        const auto is_streamed = [&, &first = accesses[0]](const ir::Access& access) {
            return site.span().has(access.instruction) && !access.is_write && same(access.expr, first.expr) &&
                   all_of(inline_rules(access.expr)->args, ir::is_affine) &&
                   any_of(analysis.array_accesses(access.instruction), [&](const ir::Access& own) {
                       return own.expr->name == first.expr->name && analysis.stride(own, scans.loop) == Stride::Unit;
                   });
        };
        if (contains(analysis.kernel().arguments, name) && all_of(accesses, is_streamed)) inputs.push_back(name);
    }
    if (!inputs.empty()) site.draft().call("prefetch_to_cache", {join(inputs), named("distance", distance)});
}

/// Branches in a step, as a division has them, would keep the compiler from starting a thread's loads together.
void load_inputs_first(const Site& site, const Scans& scans) {
    const Analysis& analysis = site.analysis();
    std::map<std::string, std::vector<ir::Access>> uses;
    for (std::size_t i = site.span().first; i < site.span().end; ++i)
        for (const auto& access : analysis.array_accesses(i)) uses[access.expr->name].push_back(access);
    const std::string steps = site.draft().kernel().splits.at(site.renamed(scans.loop)).parts.back();
    for (const auto& [name, accesses] : uses) {
        const auto is_streamed = [&, &first = accesses[0]](const ir::Access& access) {
            const Instruction& reader = analysis.instruction(access.instruction);
            const auto moves_by_one = [&](const Expr& subscript) {
                const auto index = ir::to_affine(inline_rules(subscript));
                return index && index->floors.empty() && all_of(index->terms, [&](const auto& term) {
                           return term.first != scans.loop || std::abs(term.second) == 1;
                       });
            };
            const auto has_loop = [&](const Expr& subscript) { return variables_in(subscript).contains(scans.loop); };
            return !access.is_write && access.is_certain && same(access.expr, first.expr) &&
                   reader.inames == analysis.instruction(first.instruction).inames && reader.bounds.empty() &&
                   all_of(access.expr->args, moves_by_one) && std::ranges::count_if(access.expr->args, has_loop) == 1 &&
                   steps_inside(analysis, access.instruction, scans.loop, scans.parallel) == 1;
        };
        if (analysis.kernel().variable(name).is_temporary() || !all_of(accesses, is_streamed)) continue;
        std::vector<Literal> arguments = {name, steps, named("default_tag", "unr"),
                                          named("temporary_address_space", "private")};
        append(arguments, site.within());
        site.draft().call("add_prefetch", arguments);
    }
}

class ScanOffers {
  public:
    ScanOffers(const Parallelism& launch, Scans scans, Mappings& offers)
        : launch_(launch),
          analysis_(launch.analysis()),
          scans_(std::move(scans)),
          offers_(offers),
          others_(filtered(launch.outermost(), [&](const auto& loop) { return loop != scans_.loop; })),
          length_(launch.trips(scans_.loop)) {}

    void for_gpus() {
        const Inames grid = others_.empty() ? others_ : grid_of(others_, others_[0]);
        const Inames columns = filtered(others_, [&](const auto& loop) {
            return launch_.count_accesses(loop, Stride::Unit) > launch_.count_accesses(scans_.loop, Stride::Unit);
        });
        if (!scans_.statements.empty()) offer_running(columns.empty() ? grid : grid_of(others_, columns[0]));
        if (scans_.is_sequential) return;
        if (!columns.empty()) return offer_columns(grid_of(others_, columns[0]));
        const std::int64_t lanes = lanes_for(scans_.loop);
        offer_along_rows(grid, lanes);
        if (lanes == 1) return;
        offer_along_rows(grid, 1);
        scans_.shifted_at = unaligned_row(launch_, team_for(grid), lanes);
        if (scans_.shifted_at) offer_along_rows(grid, lanes);
    }

    /// One running value for each row or column, which is all that a core needs.
    void for_cpus() {
        if (scans_.statements.empty()) return;
        const auto column = std::ranges::find_if(others_, [&](const auto& loop) {
            return launch_.count_accesses(loop, Stride::Unit) > 0 &&
                   launch_.count_accesses(loop, Stride::Scattered) == 0;
        });
        for (const std::string& loop : {std::string(), column != others_.end() ? *column
                                                       : others_.empty()       ? ""
                                                                               : others_[0]}) {
            const bool has_lanes = column != others_.end() && loop == *column;
            const auto write = [scans = scans_, loop, has_lanes](const Site& site) {
                constexpr std::int64_t columns = 32;
                site.describe(cat("a running value along {}", scans.loop));
                if (has_lanes) site.draft().distribute(site.renamed(loop), {open_level("g.0")}, vector_level(columns));
                if (!has_lanes && !loop.empty()) site.place_grid({site.renamed(loop)}, 0, 1);
                make_scans(site, scans, site.renamed(scans.loop));
            };
            offers_.push_back({.family = loop.empty() ? "running values" : "running values on cores",
                               .write = write,
                               .microseconds = microseconds_on_cores(loop),
                               .scanned = scans_.loop});
        }
    }

  private:
    double microseconds_on_cores(const std::string& loop) const {
        constexpr double cores = 8;
        constexpr double fork_time = 3;
        constexpr double step_time = 0.0005;
        double steps = 0;
        for (const std::size_t i : launch_.members()) steps += analysis_.points(i, launch_.host());
        return loop.empty() ? steps * step_time : fork_time + steps * step_time / std::min(cores, launch_.trips(loop));
    }

    std::int64_t lanes_for(const std::string& loop) const {
        constexpr double least_length = 64;
        std::int64_t widest = 0;
        for (const std::size_t i : launch_.members()) {
            if (!analysis_.instruction(i).bounds.empty()) return 1;
            for (const auto& access : analysis_.array_accesses(i))
                if (analysis_.stride(access, loop) == Stride::Unit)
                    widest = std::max(widest, analysis_.cell_bytes(access));
        }
        // Even where nothing moves in vectors, a thread that has several items needs fewer shuffles for each.
        const std::int64_t most = scans_.components > 8 ? 4 : 8;
        return launch_.trips(loop) < least_length
                   ? 1
                   : std::min(most, gpu_vector_bytes / std::max<std::int64_t>(widest, 2));
    }

    /// Blocks can only wait for earlier ones, so nothing else may need what the loop leaves.
    bool can_cross_blocks(const Inames& grid) const {
        const auto allows = [&](std::size_t i) {
            const Instruction& one = analysis_.instruction(i);
            if (!one.has_iname(scans_.loop))
                return one.kind == Instruction::Kind::Assign && all_of(one.inames, [&](const auto& loop) {
                           return contains(grid, loop) || launch_.trips(loop) <= warp_size;
                       });
            return one.bounds.empty() && all_of(loops_outside(one, scans_.loop), [&](const auto& loop) {
                       return contains(grid, loop) || contains(launch_.host(), loop);
                   });
        };
        const auto reduces_over_it = [&](std::size_t i) {
            return analysis_.instruction(i).kind == Instruction::Kind::Finish && !launch_.has(i, scans_.loop);
        };
        return grid.size() < 3 && all_of(launch_.members(), allows) && !any_of(launch_.members(), reduces_over_it);
    }

    /// `turns` is how often a thread takes part in a scan over `threads` threads.
    Load load_with_scans(ThreadLayout layout, double items, double turns, std::int64_t threads) const {
        constexpr double schedulers = 4;
        constexpr double for_an_item = 3;
        constexpr double for_a_stage = 4;
        layout.shifted_at = scans_.shifted_at;
        Load load = load_of(launch_, layout);
        const double stages = std::log2(static_cast<double>(threads)) + (threads > warp_size ? 2 : 0);
        const double warps = std::ceil(static_cast<double>(load.threads) / warp_size);
        load.cycles += warps * scans_.components * (items * for_an_item + turns * stages * for_a_stage) / schedulers;
        load.chain_microseconds += turns * latencies::all_reduce * stages / 5;
        return load;
    }

    /// A block waits for its place, for the slowest of the blocks before it, and for a few levels of their totals.
    static std::vector<Load> with_look_back(Load load) {
        load.registers = 64;
        load.chain_microseconds += 4 * latencies::cache + latencies::memory;
        return {{}, load};
    }

    void offer(std::string family, const Shape& shape, std::vector<Load> loads,
               std::string (*distribute)(const Site&, const Scans&, const Shape&)) {
        const auto write = [scans = scans_, shape, distribute](const Site& site) {
            for (const auto& array : scans.packed)
                site.draft().call("assume_distinct", {array, site.renamed(scans.loop)});
            const std::string loop = distribute(site, scans, site.renamed(shape));
            unroll_inner_loops(site, scans, shape);
            make_scans(site, scans, loop);
        };
        offers_.push_back(
            {.family = std::move(family), .write = write, .loads = std::move(loads), .scanned = scans_.loop});
    }

    static std::string distribute_running(const Site& site, const Scans& scans, const Shape& shape) {
        site.describe(cat("each thread keeps a running value along {}", shape.team[0]));
        if (!shape.grid.empty()) site.draft().distribute(shape.grid[0], {open_level("g.0"), level(shape.x, "l.0")}, {});
        site.place_grid(shape.grid, 1, 1);
        return site.renamed(scans.loop);
    }

    void offer_running(const Inames& grid) {
        Scans reductions = scans_;
        reductions.recurrences = reductions.packed = {};
        const Inames along = grid.empty() ? grid : Inames{grid[0]};
        const Shape shape{
            grid, {scans_.loop}, std::min<std::int64_t>(128, power_of_two_above(longest_of(launch_, along)))};
        ScanOffers plain(launch_, reductions, offers_);
        plain.offer("running values", shape, {load_with_scans({grid, along, {}, shape.x}, length_, 0, 1)},
                    distribute_running);
    }

    static std::string distribute_rows(const Site& site, const Scans& scans, const Shape& shape) {
        site.describe(cat("{} scans along {}",
                          shape.grid.empty() ? "one block" : cat("a team for each {}", join(shape.grid)),
                          shape.team[0]));
        Inames team = shape.team;
        if (shape.lanes > 1) team[0] = turned_along_arrays(site, scans.loop);
        site.draft().distribute(join(team), {open_level("for"), level(site.threads_knob(shape.x, shape.y), "l.0")},
                                vector_level(shape.lanes), scans.options());
        site.place_grid(shape.grid, 0, shape.y);
        return team[0];
    }

    /// The other loops of the launch that the same threads can share.
    Inames team_for(const Inames& grid) const {
        Inames candidates = {scans_.loop};
        for (const auto& loop : choose_team(launch_, grid, true))
            if (!contains(scans_.reduced, loop) && launch_.trips(loop) > warp_size) add_once(candidates, loop);
        return launch_.one_for_each_instruction(candidates);
    }

    void offer_along_rows(const Inames& grid, std::int64_t lanes) {
        const char* manner = scans_.shifted_at ? " in shifted vectors" : lanes > 1 ? " in vectors" : "";
        offer_rows(cat("scans of rows{}", manner), grid, lanes);
        // Shuffling tuples costs more than a vector that spans two loads.
        if (lanes == 4 && scans_.components > 1 && scans_.components <= 4 && !scans_.shifted_at)
            offer_rows(cat("scans of rows{}", manner), grid, 2 * lanes);
        if (can_cross_blocks(grid)) offer_across_blocks(cat("scans across blocks{}", manner), grid, lanes);
    }

    void offer_rows(const std::string& family, const Inames& grid, std::int64_t lanes) {
        const Inames first = grid.empty() ? grid : Inames{grid[0]};
        const std::int64_t most =
            std::min(analysis_.calls().target.most_threads(), power_of_two_above(length_ / static_cast<double>(lanes)));
        for (Shape shape{grid, team_for(grid), std::min<std::int64_t>(8, most), 1, lanes}; shape.x <= most;
             shape.x *= 2) {
            shape.y = shape.x > warp_size ? 1 : std::min(128 / shape.x, power_of_two_above(longest_of(launch_, first)));
            const double turns = std::ceil(length_ / static_cast<double>(shape.x * lanes));
            offer(family, shape,
                  {load_with_scans({grid, shape.team, first, shape.x, shape.y, lanes},
                                   turns * static_cast<double>(lanes), turns, shape.x)},
                  distribute_rows);
        }
    }

    static std::string distribute_across_blocks(const Site& site, const Scans& scans, const Shape& shape) {
        Draft& draft = site.draft();
        site.describe(cat("blocks scan along {} in one pass, and each warp takes a run of it", shape.team[0]));
        std::string loop = turned_along_arrays(site, scans.loop);
        const Expr warps = draft.knob("warps", {shape.y, shape.y / 2, 2 * shape.y});
        const Expr steps =
            draft.knob("steps", {shape.depth, std::max<std::int64_t>(shape.depth / 2, 1), 2 * shape.depth});
        draft.distribute(
            loop, {open_level("g.0"), level(warps, "l.1"), level(steps, "unr"), level(shape.x, "l.0")},
            vector_level(shape.lanes),
            transforms::inserted(scans.options(), 0,
                                 named("slabs", std::pair(scans.starts_apart || scans.shifted_at ? 1 : 0, 1))));
        site.place_grid(transforms::inserted(shape.grid, 0, loop), 1, 1);
        prefetch_inputs(site, scans);
        return loop;
    }

    void offer_across_blocks(const std::string& family, const Inames& grid, std::int64_t lanes) {
        // A thread holds its items until the blocks before it have been heard from.
        constexpr double values_in_thread = 32;
        for (const std::int64_t share : {1, 4}) {
            const auto steps = static_cast<std::int64_t>(values_in_thread / scans_.components) /
                               std::max<std::int64_t>(lanes, 2) / share;
            const std::int64_t warps = share == 1 && scans_.components == 1 ? 16 : 8;
            const Shape shape{grid,  {scans_.loop}, warp_size,
                              warps, lanes,         power_of_two_above(static_cast<double>(steps + 1) / 2)};
            if (length_ < static_cast<double>(2 * shape.x * shape.y * lanes * shape.depth)) continue;
            const auto turns = static_cast<double>(shape.depth);
            const ThreadLayout layout{transforms::inserted(grid, 0, scans_.loop),
                                      {scans_.loop},
                                      {},
                                      shape.x * shape.y,
                                      1,
                                      lanes,
                                      shape.depth};
            offer(family, shape,
                  with_look_back(load_with_scans(layout, turns * static_cast<double>(lanes), turns + 1, warp_size)),
                  distribute_across_blocks);
        }
    }

    static std::string distribute_columns(const Site& site, const Scans& scans, const Shape& shape,
                                          const char* outermost) {
        site.draft().distribute(shape.grid[0], {open_level("g.0"), level(shape.x, "l.0")}, {});
        site.draft().distribute(shape.team[0],
                                {open_level(outermost), level(site.threads_knob(shape.y, shape.x), "l.1")},
                                {level(shape.depth, "unr")}, {last_slab()});
        if (!scans.recurrences.empty()) load_inputs_first(site, scans);
        return shape.team[0];
    }

    static std::string distribute_columns_in_block(const Site& site, const Scans& scans, const Shape& shape) {
        site.describe(
            cat("neighbours in {} side by side, each with a team that scans along {}", shape.grid[0], shape.team[0]));
        site.place_grid(shape.grid, 1, 1);
        return distribute_columns(site, scans, shape, "for");
    }

    static std::string distribute_columns_across_blocks(const Site& site, const Scans& scans, const Shape& shape) {
        site.describe(
            cat("neighbours in {} side by side, and blocks scan along {} in one pass", shape.grid[0], shape.team[0]));
        site.place_grid(transforms::inserted(shape.grid, 1, shape.team[0]), 2, 1);
        return distribute_columns(site, scans, shape, "g.1");
    }

    void offer_columns(const Inames& grid) {
        const std::int64_t x = std::min<std::int64_t>(warp_size, power_of_two_above(launch_.trips(grid[0])));
        const auto load_for = [&](const Shape& shape, bool crosses_blocks) {
            const double turns = crosses_blocks ? 1 : std::ceil(length_ / static_cast<double>(shape.y * shape.depth));
            const auto depth = static_cast<double>(shape.depth);
            // It is counted as if a thread for each item were there, and then as they are.
            Load load = load_with_scans({crosses_blocks ? transforms::inserted(grid, 1, scans_.loop) : grid,
                                         {grid[0]},
                                         {scans_.loop},
                                         x,
                                         shape.y * shape.depth},
                                        turns, turns / depth, shape.y);
            load.threads = x * shape.y;
            load.cycles += turns * scans_.components * static_cast<double>(load.threads * shape.y) / warp_size;
            load.chain_microseconds += turns * latencies::all_reduce;
            return load;
        };
        for (const std::int64_t y : {4, 8, 16, 32}) {
            const Shape shape{grid, {scans_.loop}, x, y, 1, scans_.components > 2 ? 4 : y > 8 ? 16 : 8};
            if (static_cast<double>(y * shape.depth) > 2 * length_) continue;
            offer("scans of columns", shape, {load_for(shape, false)}, distribute_columns_in_block);
            if (y == 16 && can_cross_blocks(grid) && length_ > static_cast<double>(8 * y * shape.depth))
                offer("scans of columns across blocks", shape, with_look_back(load_for(shape, true)),
                      distribute_columns_across_blocks);
        }
    }

    const Parallelism& launch_;
    const Analysis& analysis_;
    Scans scans_;
    Mappings& offers_;
    Inames others_;  ///< The parallel loops around it.
    double length_;
};

}  // namespace

void offer_scans(const Parallelism& launch, Mappings& offers) {
    for (const Scans& scans : find_scans(launch)) {
        const auto offer = [&](const Parallelism& linear) {
            ScanOffers family(linear, scans, offers);
            launch.analysis().calls().target.is_cpu() ? family.for_cpus() : family.for_gpus();
        };
        if (scans.reduced.empty()) {
            offer(launch);
        } else {
            const Analysis analysis = launch.analysis().with_followers(scans.loop, scans.reduced);
            offer(Parallelism(analysis, launch.span(), launch.host()));
        }
    }
}

}  // namespace polyc::autoschedule
