// A long sequential loop in each iteration of the grid loops, as in a filter or a recurrent layer. A thread would wait
// for memory at each step, so the block copies tiles of steps ahead of their use. `team` is the short loops over a
// state, of which each of `x` threads takes `depth` iterations, and a block has `y` iterations of the first grid loop.

#include <cmath>

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "support/integers.h"
#include "transforms/edits.h"

namespace polyc::autoschedule {
namespace {

/// So many threads copy a row of a tile, which is one line of the cache.
constexpr std::int64_t threads_along_tile = 8;
constexpr std::int64_t bytes_along_tile = threads_along_tile * gpu_vector_bytes;
constexpr std::int64_t longest_state = 64;
constexpr std::int64_t rows_in_block = 32;
/// Where rows are so many that memory is the limit, a block has these, and stores its results in whole lines.
constexpr std::int64_t rows_of_busy_block = 64;

struct StagedArray {
    ir::Access access;  ///< Any other differs from it by constants.
    /// The subscripts that vary within a tile.
    std::vector<std::size_t> axes;
    std::int64_t cell_bytes = 0;
};

struct Sequence {
    std::string loop;
    std::int64_t tile = 0;      ///< In steps.
    std::int64_t unrolled = 8;  ///< For so many, a thread takes its inputs into registers at once.
    std::vector<StagedArray> inputs;
    /// Those of which each step stores one cell.
    std::vector<StagedArray> outputs;
};

class SequenceFinder {
  public:
    SequenceFinder(const Parallelism& launch, Inames grid)
        : launch_(launch), analysis_(launch.analysis()), grid_(std::move(grid)) {}

    /// Empty unless each other loop is a long sequential one, or a short one of a constant length.
    std::vector<Sequence> run() {
        Inames long_loops;
        for (const std::size_t i : launch_.members()) {
            const Instruction& one = analysis_.instruction(i);
            if (!one.bounds.empty() || one.assignment().is_atomic) return {};
            const Inames loops = own_loops(i);
            for (const auto& loop : loops) {
                const Interval range = (one.domain & analysis_.kernel().context()).range(Affine::name(loop));
                if (range.within(0, longest_state - 1)) {
                    state_[loop] = std::max(state_[loop], *range.high + 1);
                } else if (loop == loops[0] && launch_.trips(loop) >= longest_state && !launch_.can_be_shared(loop)) {
                    add_once(long_loops, loop);
                } else {
                    return {};
                }
            }
        }
        std::vector<Sequence> sequences = mapped(long_loops, [&](const std::string& loop) { return staged(loop); });
        const bool stages = any_of(sequences, [](const Sequence& one) { return !one.inputs.empty(); });
        return stages ? sequences : std::vector<Sequence>();
    }

    const std::map<std::string, std::int64_t>& state() const { return state_; }

  private:
    Inames own_loops(std::size_t i) const {
        Inames outer = launch_.host();
        append(outer, grid_);
        return analysis_.loops_in({i, i + 1}, outer);
    }

    static bool are_neighbours(const Expr& a, const Expr& b) {
        for (std::size_t axis = 0; axis < a->args.size(); ++axis) {
            const auto distance = ir::to_affine(inline_rules(make(Op::Subtract, {a->args[axis], b->args[axis]})));
            if (!distance || !distance->terms.empty() || !distance->floors.empty() || std::abs(distance->constant) > 4)
                return false;
        }
        return true;
    }

    /// Nothing unless each subscript follows at most one loop of the tile, cell by cell.
    std::optional<StagedArray> as_box(const std::vector<ir::Access>& accesses, const std::string& loop) const {
        StagedArray box{accesses[0], {}, analysis_.cell_bytes(accesses[0])};
        NameSet followed;
        for (std::size_t axis = 0; axis < box.access.expr->args.size(); ++axis) {
            const auto index = ir::to_affine(inline_rules(box.access.expr->args[axis]));
            if (!index || !index->floors.empty()) return std::nullopt;
            for (const auto& [name, step] : index->terms) {
                if (name != loop && name != grid_[0] && !state_.contains(name)) continue;
                if (std::abs(step) != 1 || contains(box.axes, axis) || !followed.insert(name).second)
                    return std::nullopt;
                box.axes.push_back(axis);
            }
            const auto differs = [&](const ir::Access& other) {
                return !same(other.expr->args[axis], box.access.expr->args[axis]);
            };
            if (!contains(box.axes, axis) && any_of(accesses, differs)) return std::nullopt;
        }
        const auto is_near = [&](const ir::Access& other) { return are_neighbours(other.expr, box.access.expr); };
        return followed.contains(loop) && all_of(accesses, is_near) ? std::optional(box) : std::nullopt;
    }

    Sequence staged(const std::string& loop) const {
        std::map<std::string, std::vector<ir::Access>> uses;
        NameSet written;
        for (const std::size_t i : launch_.members()) {
            for (const auto& access : analysis_.array_accesses(i)) {
                if (access.is_write) written.insert(access.expr->name);
                if (launch_.has(i, loop)) uses[access.expr->name].push_back(access);
            }
        }
        Sequence sequence{loop, bytes_along_tile / 2};
        for (const auto& [name, accesses] : uses) {
            const auto box = analysis_.kernel().variable(name).is_temporary() ? std::nullopt : as_box(accesses, loop);
            if (box && !written.contains(name)) {
                sequence.inputs.push_back(*box);
                sequence.tile = std::min(sequence.tile, std::max<std::int64_t>(bytes_along_tile / box->cell_bytes, 16));
                if (!state_.empty() && box->cell_bytes > 2) sequence.unrolled = 4;
            } else if (box && is_plain_output(accesses, loop)) {
                sequence.outputs.push_back(*box);
            }
        }
        return sequence;
    }

    /// Whether each step stores one cell, and reads no other.
    bool is_plain_output(const std::vector<ir::Access>& accesses, const std::string& loop) const {
        const ir::Access& write = *std::ranges::max_element(accesses, {}, &ir::Access::is_write);
        const Instruction& writer = analysis_.instruction(write.instruction);
        const auto follows_it = [&](const ir::Access& other) {
            return &other == &write || (!other.is_write && other.instruction > write.instruction &&
                                        same(other.expr, write.expr) && other.domain.implies(write.domain));
        };
        return write.is_write && writer.predicates.empty() && own_loops(write.instruction) == Inames{loop} &&
               analysis_.stride(write, loop) != Stride::None && all_of(accesses, follows_it);
    }

    const Parallelism& launch_;
    const Analysis& analysis_;
    Inames grid_;
    std::map<std::string, std::int64_t> state_;  ///< The short loops, with their lengths.
};

class SequenceWriter {
  public:
    SequenceWriter(const Site& site, const Shape& shape, const Inames& unrolled)
        : site_(site), draft_(site.draft()), shape_(site.renamed(shape)), unrolled_(site.renamed(unrolled)) {}

    void run(const std::vector<Sequence>& sequences) {
        site_.describe(cat("{} for each {}, with tiles of steps copied ahead",
                           shape_.x > 1 ? "a few threads" : "a thread", join(shape_.grid)));
        if (shape_.x > 1) assume_whole_blocks();
        draft_.distribute(shape_.grid[0], {open_level("g.0"), level(layers(), "l.2")}, thread_levels(false));
        site_.place_grid(shape_.grid, 1, 1);
        if (shape_.x > 1)
            draft_.distribute(join(shape_.team), {level(shape_.x, "l.0"), level(shape_.depth, "unr")}, {});
        if (!unrolled_.empty())
            draft_.call("tag_inames", {join(unrolled_, ", ", [](auto& loop) { return loop + ":unr"; })});
        for (const Sequence& sequence : sequences) stage(sequence);
    }

  private:
    std::int64_t layers() const { return shape_.y * shape_.x / threads_along_tile; }
    Inames parts_of(const std::string& loop) const { return draft_.kernel().splits.at(loop).parts; }

    /// Guards around the shuffles of a team cut each step into pieces, so the calls that need none get their own code.
    void assume_whole_blocks() {
        const Instruction& member = site_.members()[0];
        const auto [low, high] =
            ir::bounds_of(projected(draft_.kernel(), member.domain, {shape_.grid[0]}), shape_.grid[0]);
        const Expr end = low && high && is_integer(low, 0) ? ir::simplify(high + ir::integer(1)) : nullptr;
        if (!end || end->op != Op::Variable || !draft_.calls().sizes.contains(end->name) ||
            draft_.calls().sizes.at(end->name).low < 0)
            return;
        const Literal anything = cat("{} >= 0", end->name);
        const Literal whole = cat("{} mod {} = 0", end->name, shape_.y);
        const Expr rest = make(Op::Modulo, {end, ir::integer(shape_.y)});
        draft_.call("assume", {make(Op::Select, {rest, anything.value, whole.value})});
    }

    /// The threads of a layer, for the rows that they compute or for the cells that they copy.
    Levels thread_levels(bool is_for_copy) const {
        if (shape_.x == 1) return {level(threads_along_tile, "l.0")};
        Levels levels = {level(threads_along_tile / shape_.x, "l.1")};
        if (is_for_copy) levels.push_back(level(shape_.x, "l.0"));
        return levels;
    }

    void stage(const Sequence& sequence) {
        const std::string loop = site_.renamed(sequence.loop);
        draft_.distribute(loop, {open_level("for"), level(sequence.tile / sequence.unrolled, "for")},
                          {level(sequence.unrolled, "unr")}, {last_slab()});
        const Inames steps = parts_of(loop);
        const std::string within = "iname:" + steps[0];
        Inames tiles;
        for (const StagedArray& input : sequence.inputs) tiles.push_back(copy_ahead(input, sequence.loop, within));
        if (!tiles.empty()) draft_.call("double_buffer", {join(tiles), steps[0]});
        // Across a row, stores are coalesced as they are. But only one thread of a team stores, which takes a branch.
        for (const StagedArray& output : sequence.outputs)
            if (shape_.x > 1 || site_.analysis().stride(output.access, sequence.loop) == Stride::Unit)
                gather(output, steps, within);
    }

    void gather(const StagedArray& output, const Inames& steps, const std::string& within) {
        const std::string& array = output.access.expr->name;
        const Literal unread = named("init_expression", "0");
        if (shape_.y < rows_of_busy_block || output.axes.size() != 2)
            return draft_.call("buffer_array", {array, steps.back(), unread, named("default_tag", "vec"),
                                                named("temporary_scope", "private"), named("within", within)});
        Inames sweep = parts_of(shape_.grid[0]);
        sweep.erase(sweep.begin());
        sweep.insert(sweep.end(), steps.begin() + 1, steps.end());
        const std::string buffer = draft_.kernel().fresh_name(array + "_buf");
        draft_.call("buffer_array", {array, join(sweep), unread, named("default_tag", Literal()),
                                     named("temporary_scope", "local"), named("within", within)});
        // The loops that fill it and store it end in its rows and its cells.
        Inames rows;
        Inames cells;
        for (const Instruction& copy : draft_.kernel().instructions) {
            if (!copy.stamp.empty() || !transforms::touches(copy, buffer) || copy.inames.size() < 2) continue;
            rows.push_back(copy.inames[copy.inames.size() - 2]);
            cells.push_back(copy.inames.back());
        }
        share_copy(buffer, 0, join(rows), join(cells), output.cell_bytes);
    }

    /// Deals out the loops of a copy to or from a tile, whose axis `row_axis` the loops `rows` go along.
    void share_copy(const std::string& tile, int row_axis, const std::string& rows, const std::string& cells,
                    std::int64_t cell_bytes) {
        Levels along = thread_levels(true);
        append(along, vector_level(gpu_vector_bytes / cell_bytes));
        draft_.distribute(cells, {open_level("unr")}, along);
        if (rows.empty()) return;
        draft_.distribute(rows, {open_level("unr"), level(layers(), "l.2")}, {});
        // Rows that are an odd number of vectors apart lie in different banks.
        draft_.call("add_padding", {tile, row_axis, bytes_along_tile + gpu_vector_bytes});
    }

    /// Returns the tile's name.
    std::string copy_ahead(const StagedArray& input, const std::string& time, const std::string& within) {
        const Inames steps = parts_of(site_.renamed(time));
        const std::string& array = input.access.expr->name;
        Inames sweep(steps.begin() + 1, steps.end());
        Inames in_thread = {steps.back()};
        for (const auto& analysed : variables_in(inline_rules(input.access.expr))) {
            const std::string loop = site_.renamed(analysed);
            if (loop == shape_.grid[0]) {
                const Inames rows = parts_of(loop);
                sweep.insert(sweep.end(), rows.begin() + 1, rows.end());
            }
            const Inames parts = contains(shape_.team, loop) ? parts_of(loop) : Inames{loop};
            if (!contains(shape_.team, loop) && !contains(unrolled_, loop)) continue;
            append(sweep, parts);
            in_thread.push_back(parts.back());
        }
        Inames loops(input.access.expr->args.size());
        for (const std::size_t axis : input.axes)
            loops[axis] = draft_.kernel().fresh_name(cat("{}_axis{}", array, axis));
        std::string tile = draft_.kernel().fresh_name(array + "_tile");
        draft_.call("add_prefetch", {array, join(sweep), loops, named("temporary_name", tile),
                                     named("temporary_address_space", "local"), named("within", within)});
        const NameSet along_row = variables_in(inline_rules(input.access.expr->args.back()));
        if (!along_row.contains(time)) in_thread.erase(in_thread.begin());
        const auto is_in_thread = [&](const std::string& loop) {
            return loop == time || contains(shape_.team, site_.renamed(loop)) ||
                   contains(unrolled_, site_.renamed(loop));
        };
        if (any_of(along_row, is_in_thread)) {
            Inames lanes(input.axes.size());
            lanes.back() = draft_.kernel().fresh_name(array + "_lane");
            draft_.call("add_prefetch", {tile, join(in_thread), lanes,
                                         named("temporary_name", draft_.kernel().fresh_name(array + "_own")),
                                         named("temporary_address_space", "private"), named("default_tag", "unr")});
            draft_.call("tag_inames", {lanes.back() + ":vec", named("force", true)});
        }

        const int row_axis = static_cast<int>(input.axes.size()) - 2;
        share_copy(tile, row_axis, row_axis < 0 ? "" : loops[input.axes[row_axis]], loops[input.axes.back()],
                   input.cell_bytes);
        return tile;
    }

    const Site& site_;
    Draft& draft_;
    Shape shape_;
    Inames unrolled_;
};

Load load_of_sequences(const Parallelism& launch, const Shape& shape, const std::vector<Sequence>& sequences) {
    constexpr double schedulers = 4;
    // A warp that is alone on its scheduler does not start an instruction in each cycle, and even less often if each
    // needs the result of the one before.
    constexpr double cycles_when_alone = 1.3;
    constexpr double cycles_when_dependent = 4;
    /// Each thread of a team converts the step's inputs for itself.
    constexpr double for_a_step = 6;
    const Analysis& analysis = launch.analysis();
    Load load = load_of(launch, {shape.grid, shape.team, {shape.grid[0]}, shape.x, shape.y});
    Inames outer = launch.host();
    append(outer, shape.grid);
    double instructions = 0;
    double values_in_thread = 1;
    for (const std::size_t i : launch.members()) {
        const bool is_shared = any_of(shape.team, [&](const auto& loop) { return launch.has(i, loop); });
        const double share = is_shared ? 1 / static_cast<double>(shape.x) : 1;
        for (const Sequence& sequence : sequences)
            if (launch.has(i, sequence.loop))
                values_in_thread =
                    std::max(values_in_thread, analysis.points(i, outer) * share / analysis.trips(i, sequence.loop));
        const double each = analysis.instruction(i).kind == Instruction::Kind::Finish
                                ? 2 * std::log2(static_cast<double>(shape.x))
                                : analysis.operations(i) + static_cast<double>(analysis.array_accesses(i).size()) / 4;
        instructions += analysis.points(i, outer) * each * share;
    }
    for (const Sequence& sequence : sequences)
        instructions += launch.trips(sequence.loop) * (shape.x > 1 ? for_a_step : 0);
    const double turns = std::ceil(load.blocks / static_cast<double>(analysis.card().multiprocessors));
    const double warps = static_cast<double>(load.threads) / warp_size;
    load.cycles = instructions * std::max(warps / schedulers, cycles_when_alone / turns);
    load.chain_microseconds = instructions * cycles_when_dependent / values_in_thread / analysis.card().megahertz;
    for (const Sequence& sequence : sequences) {
        const double steps = launch.trips(sequence.loop);
        load.chain_microseconds += steps / static_cast<double>(sequence.tile) * latencies::memory;
        load.shared_bytes += 2 * std::ssize(sequence.inputs) * shape.y * (bytes_along_tile + gpu_vector_bytes);
        // What is read and not staged is waited for once in each unrolled stretch.
        const auto is_waited_for = [&](const ir::Access& access) {
            const auto is_it = [&](const StagedArray& one) { return one.access.expr->name == access.expr->name; };
            return !access.is_write && analysis.stride(access, sequence.loop) != Stride::None &&
                   !any_of(sequence.inputs, is_it) && !any_of(sequence.outputs, is_it);
        };
        if (any_of(launch.members(), [&](std::size_t i) { return any_of(analysis.array_accesses(i), is_waited_for); }))
            load.chain_microseconds += steps / static_cast<double>(sequence.unrolled) * latencies::memory;
    }
    return load;
}

}  // namespace

void offer_sequences(const Parallelism& launch, Mappings& offers) {
    if (launch.outermost().empty() || launch.outermost().size() > 3) return;
    // Neighbouring threads go along the arrays, if any loop does.
    const Inames grid =
        grid_of(launch.outermost(), *std::ranges::max_element(launch.outermost(), {}, [&](auto& loop) {
                    return 2 * launch.trips(loop) >= rows_in_block ? launch.count_accesses(loop, Stride::Unit) : 0;
                }));
    SequenceFinder finder(launch, grid);
    const std::vector<Sequence> sequences = finder.run();
    if (sequences.empty()) return;
    const Inames short_loops = keys(finder.state());
    const Inames shareable = launch.one_for_each_instruction(filtered(
        short_loops, [&](const auto& loop) { return finder.state().at(loop) >= 4 && launch.can_be_shared(loop); }));
    double rows = 1;
    for (const auto& loop : grid) rows *= launch.trips(loop);
    const bool is_busy = short_loops.empty() && launch.trips(grid[0]) >= rows_of_busy_block &&
                         rows >= static_cast<double>(4 * rows_of_busy_block * launch.analysis().card().multiprocessors);
    for (std::int64_t team = 1; team <= (shareable.empty() ? 1 : threads_along_tile); team *= 2) {
        Shape shape{grid, team > 1 ? shareable : Inames(), team,
                    is_busy && team == 1 ? rows_of_busy_block : rows_in_block};
        for (const auto& loop : shape.team)
            shape.depth = std::max(shape.depth, ceil_divide(finder.state().at(loop), team));
        const Inames unrolled = filtered(short_loops, [&](const auto& loop) { return !contains(shape.team, loop); });
        // Past this, a thread's state no longer fits its registers, nor a step the cache of instructions.
        const auto is_too_long = [&](std::size_t i) {
            double copies = 1;
            for (const auto& loop : short_loops)
                if (launch.has(i, loop))
                    copies *= launch.trips(loop) / static_cast<double>(contains(shape.team, loop) ? team : 1);
            return copies > 16;
        };
        if (any_of(launch.members(), is_too_long)) continue;
        offers.push_back({team > 1 ? "sequences in teams" : "sequences",
                          [=](const Site& site) { SequenceWriter(site, shape, unrolled).run(sequences); },
                          {load_of_sequences(launch, shape, sequences)}});
    }
}

}  // namespace polyc::autoschedule
