// Whole nests whose outer loop is sequential, and that a transform runs several steps at a time: recurrences with
// pivots, stencils, and sweeps in place.

#include <cmath>
#include <numeric>

#include "autoschedule/mappings/mapping.h"
#include "transforms/nests/recurrence.h"
#include "transforms/nests/stencil.h"
#include "transforms/nests/sweeps_in_place.h"

namespace polyc::autoschedule {
namespace {

using transforms::CellNest;

/// Fewer steps are not worth the time that it takes to look at them.
constexpr double fewest_steps = 8;
constexpr double shared_bytes_per_cycle = 128;

/// The loop that holds all of the launch's instructions, if that carries a value through an array.
std::optional<std::string> sequential_loop(const Parallelism& launch) {
    const Analysis& analysis = launch.analysis();
    const Inames& loops = analysis.instruction(launch.span().first).inames;
    if (loops.size() <= launch.host().size() || launch.loops().size() < 2) return std::nullopt;
    const std::string& loop = loops[launch.host().size()];
    if (!all_of(launch.members(), [&](std::size_t i) { return launch.has(i, loop); })) return std::nullopt;
    const auto passes_a_value_back = [&](const Dependence& one) {
        return one.is_flow && one.first >= one.second && launch.span().has(one.first) && launch.span().has(one.second);
    };
    return any_of(analysis.dependences(), passes_a_value_back) ? std::optional(loop) : std::nullopt;
}

/// How many cells the nest writes along each axis.
std::vector<double> extents_of(const Analysis& analysis, const std::vector<Instruction>& restated, std::size_t rank) {
    Conjunction sizes;
    for (const auto& [name, size] : analysis.typical_sizes())
        sizes.push_back(equal(Affine::name(name), Affine::number(size)));
    std::vector<double> extents(rank, 1);
    for (const auto& instruction : restated)
        for (std::size_t axis = 0; axis < rank; ++axis) {
            const Interval range =
                (instruction.domain & Set(sizes)).range(Affine::name(transforms::cell_coordinate(axis)));
            extents[axis] = std::max(extents[axis], static_cast<double>(range.length().value_or(1)));
        }
    return extents;
}

double product_of(const std::vector<double>& factors) {
    return std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies());
}

double widest_cell(const Parallelism& launch) {
    std::int64_t bytes = 1;
    for (const std::size_t i : launch.members())
        for (const auto& access : launch.analysis().array_accesses(i))
            bytes = std::max(bytes, launch.analysis().cell_bytes(access));
    return static_cast<double>(bytes);
}

/// Launches in a loop find their arrays in the cache, if those fit.
double uncached(const Card& card, double moved, double held) {
    return held < card.cache_bytes * 0.7 ? 0 : moved;
}

/// With one vector to solve for, launches cost more than tiles do. So those are as large as shared memory allows.
std::int64_t steps_of_substitution(const Parallelism& launch, const CellNest& nest) {
    const Analysis& analysis = launch.analysis();
    std::map<std::string, std::int64_t> matrices;
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i))
            if (access.expr->args.size() > nest.rank()) matrices[access.expr->name] = analysis.cell_bytes(access);
    std::int64_t bytes = 0;
    for (const auto& entry : matrices) bytes += entry.second;
    std::int64_t steps = 128;
    while (steps > warp_size && steps * steps * bytes > analysis.calls().target.most_shared_bytes() * 3 / 4) steps /= 2;
    return steps;
}

void offer_recurrence(const Parallelism& launch, const CellNest& nest, Mappings& offers) {
    constexpr double microseconds_of_step = 0.17;
    constexpr double side = 64;
    const Analysis& analysis = launch.analysis();
    const transforms::Recurrence recurrence = find_recurrence(nest);
    const std::vector<double> extents = extents_of(analysis, recurrence.statements, nest.rank());
    const double bytes = widest_cell(launch);
    const double pivots = extents[recurrence.pivot_axes[0]];
    const bool has_two_axes = recurrence.pivot_axes.size() == 2;
    const double copies = product_of(extents) / pivots / (has_two_axes ? extents[recurrence.pivot_axes[1]] : 1);
    if (pivots < fewest_steps) return;
    double terms = 0;
    for (const std::size_t i : launch.members()) terms += analysis.points(i, launch.host());

    const std::int64_t steps = has_two_axes || copies > 1 ? 32 : steps_of_substitution(launch, nest);
    const std::int64_t threads = has_two_axes ? 1024 : 256;
    const auto length = static_cast<double>(steps);
    const double turns = std::ceil(pivots / length);
    const Load tile = {.blocks = has_two_axes ? copies : std::ceil(copies / warp_size),
                       .threads = threads,
                       .shared_bytes = static_cast<std::int64_t>(length * length * bytes),
                       .cache_bytes = 3 * length * length * bytes,
                       .cycles = 100 * length,
                       .chain_microseconds = 2 * latencies::memory + std::min(length, pivots) * microseconds_of_step,
                       .count = turns};
    std::vector<Load> loads = {{}, tile};
    if (has_two_axes) {
        loads.push_back(tile);
        loads.back().blocks *= std::ceil(pivots / 2 / warp_size);
    }
    const bool is_square = has_two_axes || copies >= side;
    const double cells = is_square ? side * side : warp_size;
    const double cells_in_turn = terms / turns / length;
    loads.push_back({.blocks = std::ceil(cells_in_turn / cells),
                     .threads = threads,
                     .memory_bytes = uncached(analysis.card(), 2 * cells_in_turn * bytes, cells_in_turn * bytes),
                     .cache_bytes = (2 * cells + length * (is_square ? 2 * side : cells)) * bytes,
                     .cycles = cells * length * bytes / shared_bytes_per_cycle,
                     .chain_microseconds = 3 * latencies::memory + length * latencies::arithmetic,
                     .count = turns});
    const auto write = [=, loop = nest.loop()](const Site& site) {
        site.describe("blocks of steps, each on the pivots' tile first and then on the cells beyond it");
        const Expr length_knob = site.draft().knob("steps", {steps, steps / 2, steps == 32 ? 64 : steps});
        site.draft().call("block_recurrence",
                          {site.renamed(loop), length_knob, named("threads", site.threads_knob(threads, 1))});
    };
    offers.push_back({"blocks of steps", write, loads});
}

struct TimeTile {
    std::int64_t steps;
    /// Planes, rows and columns.
    std::array<std::int64_t, 3> box;
    std::int64_t threads;
};

class TimeTileChooser {
  public:
    TimeTileChooser(const Parallelism& launch, const CellNest& nest)
        : launch_(launch),
          card_(launch.analysis().card()),
          nest_(nest),
          stencil_(find_stencil(nest)),
          margins_(stencil_.margins()),
          extents_(extents_of(launch.analysis(), stencil_.instructions(), nest.rank())),
          bytes_(widest_cell(launch)) {}

    void offer(Mappings& offers) const {
        for (const std::int64_t steps : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64}) {
            const std::vector<Interval> halo = stencil_.halo(steps);
            std::optional<std::pair<TimeTile, Load>> best;
            for (const TimeTile& tile : tiles_for(steps))
                if (const auto load = load_of(tile, halo); load && (!best || time_of(*load) < time_of(best->second)))
                    best = {tile, *load};
            if (!best) continue;
            const double copied = 2 * bytes_ * product_of(extents_) * static_cast<double>(stencil_.carried.size());
            offers.push_back({"tiles through time",
                              [tile = best->first, loop = nest_.loop()](const Site& site) { write(site, loop, tile); },
                              {{.memory_bytes = copied}, best->second}});
        }
    }

  private:
    double time_of(const Load& load) const { return estimate(load, card_).microseconds(); }

    std::vector<TimeTile> tiles_for(std::int64_t steps) const {
        constexpr std::int64_t most_cells_of_thread = 24;
        // With its margins, a row is then one load for each thread.
        const std::int64_t margin = margins_.back().length().value_or(1) - 1;
        std::vector<TimeTile> tiles;
        for (const std::int64_t threads : {128, 256, 512, 1024}) {
            if (nest_.rank() == 1) {
                for (const std::int64_t cells : {1, 4, 8})
                    tiles.push_back({steps, {1, 1, cells * threads - margin}, threads});
                continue;
            }
            for (const std::int64_t columns : {32, 64, 128})
                for (std::int64_t rows = 1; rows <= most_cells_of_thread; ++rows)
                    for (std::int64_t planes = 1; planes <= (nest_.rank() == 3 ? most_cells_of_thread / rows : 1);
                         ++planes)
                        tiles.push_back({steps, {planes, rows * threads / columns, columns - margin}, threads});
        }
        return tiles;
    }

    /// A thread has a run of rows, so what it reads in one column it reads once.
    double shared_accesses(double rows) const {
        double accesses = 0;
        for (const auto& sweep : stencil_.sweeps) {
            std::set<std::pair<std::string, std::vector<std::int64_t>>> columns;
            for (auto read : sweep.reads) {
                if (nest_.rank() > 1) read.distance[nest_.rank() - 2] = 0;
                if (nest_.arrays().contains(read.variable))
                    accesses += columns.emplace(read.variable, read.distance).second ? 1 : 1 / rows;
            }
            accesses += nest_.arrays().contains(sweep.instruction.targets[0]->name) ? 1 : 0;
        }
        return accesses;
    }

    std::optional<Load> load_of(const TimeTile& tile, const std::vector<Interval>& halo) const {
        constexpr double schedulers = 4;
        const Analysis& analysis = launch_.analysis();
        const auto steps = static_cast<double>(tile.steps);
        Load load{.threads = tile.threads, .count = std::ceil(launch_.trips(nest_.loop()) / steps)};
        double box = 1;
        double held = 1;
        double core = 1;
        for (std::size_t axis = 0; axis < nest_.rank(); ++axis) {
            const std::int64_t length = tile.box[3 - nest_.rank() + axis];
            const auto left = static_cast<double>(length + 1 - halo[axis].length().value_or(1));
            if (left < 1) return std::nullopt;
            box *= static_cast<double>(length);
            held *= static_cast<double>(length - 1 + margins_[axis].length().value_or(1));
            core *= left;
            load.blocks *= std::ceil((extents_[axis] + 1) / left);
        }
        load.shared_bytes = static_cast<std::int64_t>(held * bytes_) * std::ssize(nest_.arrays());
        if (load.shared_bytes + 1024 > analysis.calls().target.most_shared_bytes()) return std::nullopt;
        const double cells_of_thread = std::ceil(box / static_cast<double>(tile.threads));
        load.registers = static_cast<std::int64_t>(32 + cells_of_thread * bytes_ / 4);
        if (load.registers * tile.threads > 1 << 16) return std::nullopt;

        double operations = 0;
        double inputs = 0;
        for (const std::size_t i : launch_.members()) {
            const double share =
                std::min(1.0, analysis.points(i, launch_.host()) / launch_.trips(nest_.loop()) / product_of(extents_));
            operations += share * analysis.operations(i);
            for (const auto& access : analysis.array_accesses(i))
                inputs += nest_.arrays().contains(access.expr->name) ? 0 : share;
        }
        const auto carried = static_cast<double>(stencil_.carried.size());
        const auto arrays = static_cast<double>(nest_.arrays().size());
        const double accesses = shared_accesses(cells_of_thread / static_cast<double>(tile.box[0])) + inputs;
        const double cycles_of_warp = std::max(accesses * warp_size * std::max(bytes_, 4.0) / shared_bytes_per_cycle,
                                               (accesses + operations * bytes_ / 4) / schedulers);
        load.cycles = (steps * box * cycles_of_warp + 6 * arrays * (held + core)) / warp_size;
        load.cache_bytes = (carried * (held + core) + steps * inputs * box) * bytes_;
        const double state = 2 * carried * product_of(extents_) * bytes_;
        load.memory_bytes = uncached(card_, state, state);
        load.chain_microseconds = 3 * latencies::memory + steps * static_cast<double>(stencil_.sweeps.size()) *
                                                              (0.05 + cells_of_thread * latencies::arithmetic);
        return load;
    }

    static void write(const Site& site, const std::string& loop, const TimeTile& tile) {
        site.describe("several steps in each launch, on boxes in shared memory that overlap");
        const Expr steps = site.draft().knob(
            "steps", {tile.steps, std::max<std::int64_t>(tile.steps * 3 / 4, 1), (tile.steps + 1) / 2});
        std::vector<Literal> arguments = {site.renamed(loop), steps, tile.box[2]};
        if (tile.box[1] > 1) arguments.push_back(named("rows", tile.box[1]));
        if (tile.box[0] > 1) arguments.push_back(named("planes", tile.box[0]));
        arguments.push_back(named("threads", site.threads_knob(tile.threads, 1)));
        site.draft().call("tile_through_time", arguments);
    }

    const Parallelism& launch_;
    const Card& card_;
    const CellNest& nest_;
    transforms::Stencil stencil_;
    std::vector<Interval> margins_;
    std::vector<double> extents_;
    double bytes_;
};

void offer_wave_tiles(const Parallelism& launch, const CellNest& nest, Mappings& offers) {
    const Analysis& analysis = launch.analysis();
    const transforms::SweepInPlace sweep = find_sweep_in_place(nest);
    // Otherwise its rows or its columns are independent.
    if (any_of(sweep.margins, [](const Interval& margin) { return margin.length() == 1; })) return;
    const std::vector<double> extents = extents_of(analysis, sweep.statements, nest.rank());
    const double bytes = widest_cell(launch);
    const double sweeps = sweep.time ? launch.trips(nest.loop()) : 1;
    const std::int64_t steps = std::min<std::int64_t>(16, power_of_two_above(sweeps));
    const std::int64_t rows = steps > 2 ? 32 : 64;
    // So long that only the next tile's box meets a tile's.
    const std::int64_t waves = std::max<std::int64_t>(sweep.box(steps, rows, 1)[1].length().value_or(1) - 1, 32);
    const auto box = sweep.box(steps, rows, waves);
    const double held =
        static_cast<double>(box[0].length().value_or(1) * box[1].length().value_or(1) * std::ssize(nest.arrays())) *
        bytes;
    if (held * 1.1 > static_cast<double>(analysis.calls().target.most_shared_bytes())) return;

    double accesses = 0;
    double operations = 0;
    for (const std::size_t i : launch.members()) {
        accesses += static_cast<double>(analysis.array_accesses(i).size());
        operations += analysis.operations(i);
    }
    const double eras = std::ceil(sweeps / static_cast<double>(steps));
    const double down = std::ceil(extents[0] / static_cast<double>(rows));
    const double across = std::ceil(extents[1] / static_cast<double>(waves)) + 1;
    const double launches = 2 * (2 * (eras - 1) + down) + across;
    const Load load = {
        .blocks = std::ceil(eras * down * across / launches),
        .threads = rows * steps,
        .shared_bytes = static_cast<std::int64_t>(held),
        .cache_bytes = 2 * held,
        .cycles = static_cast<double>(rows * steps * waves) * accesses * std::max(bytes, 4.0) / shared_bytes_per_cycle,
        .chain_microseconds =
            8 * latencies::memory + static_cast<double>(waves) * (0.05 + operations * latencies::arithmetic),
        .count = launches};
    const auto write = [=, loop = nest.loop()](const Site& site) {
        site.describe("skewed tiles in shared memory, in which a thread for each row follows the waves");
        std::vector<Literal> arguments = {site.renamed(loop), site.draft().knob("waves", {waves, (waves + 1) / 2}),
                                          rows};
        if (steps > 1) arguments.push_back(named("steps", site.draft().knob("steps", {steps, steps / 2})));
        site.draft().call("tile_waves", arguments);
    };
    offers.push_back({"tiles of waves", write, {load}});
}

/// The transforms say whether a nest is of their kind by refusing it.
void unless_refused(const std::function<void()>& offer) {
    try {
        offer();
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
    }
}

}  // namespace

void offer_sequential_nests(const Parallelism& launch, Mappings& offers) {
    const auto loop = sequential_loop(launch);
    if (!loop) return;
    unless_refused([&] {
        const Analysis& analysis = launch.analysis();
        const CellNest nest(
            analysis.kernel(), *loop,
            to_name_set(mapped(launch.members(), [&](std::size_t i) { return analysis.instruction(i).id; })));
        unless_refused([&] { offer_recurrence(launch, nest, offers); });
        unless_refused([&] { offer_wave_tiles(launch, nest, offers); });
        if (launch.trips(*loop) >= fewest_steps) TimeTileChooser(launch, nest).offer(offers);
    });
}

}  // namespace polyc::autoschedule
