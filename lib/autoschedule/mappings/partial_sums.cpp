// Many atomic sums into a small array, as in a histogram. Few blocks go through all iterations, and each sums in its
// shared memory first.

#include <cmath>

#include "autoschedule/mappings/threads.h"
#include "ir/affine_conversion.h"
#include "ir/types/atomics.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

struct PartialSums {
    /// `grid` has the loop along l.0, and then that along l.1 if there is one.
    Shape shape;
    std::array<std::int64_t, 2> blocks = {1, 1};
    /// Loops that pick a row of the sums. Each iteration has blocks of its own.
    Inames rows;
    NameSet arrays;
    NameSet sizes;     ///< That the shapes of the sums depend on.
    double cells = 0;  ///< Of one block's sums.
    double bytes = 0;
};

/// The targets of the launch's atomic updates. None unless all are sums into arguments.
std::vector<Expr> summed_cells(const Parallelism& launch) {
    const ir::Kernel& kernel = launch.analysis().kernel();
    std::vector<Expr> cells;
    for (const std::size_t i : launch.members()) {
        const Instruction& instruction = kernel.instructions[i];
        if (!instruction.assignment().is_atomic) continue;
        const auto update = atomic_update(kernel, instruction, plain_integer);
        if (!update || update->op != Op::Add || kernel.variable(instruction.targets[0]->name).is_temporary()) return {};
        cells.push_back(instruction.targets[0]);
    }
    return cells;
}

/// Shares the loops of one of the new instructions among all threads.
void share_cells(Draft& draft, const Instruction& instruction, const Shape& shape) {
    const Inames loops =
        filtered(instruction.inames, [&](const std::string& loop) { return draft.kernel().tag(loop) == ir::Tag(); });
    if (loops.empty()) return;
    Levels levels = {level(shape.x, "l.0")};
    if (shape.y > 1 && loops.size() == 1) levels.insert(levels.begin(), level(shape.y, "l.1"));
    draft.distribute(loops.back(), {open_level("for")}, levels);
    if (shape.y > 1 && loops.size() > 1)
        draft.distribute(loops.end()[-2], {open_level("for")}, {level(shape.y, "l.1")});
}

void write_partial_sums(const Site& site, const PartialSums& sums) {
    Draft& draft = site.draft();
    const Shape shape = site.renamed(sums.shape);
    site.describe("each block has sums of its own in shared memory");
    Inames outer = site.renamed(sums.rows);
    Inames threads;
    for (const auto& row : outer) draft.call("tag_inames", {row + ":g.2"});
    for (std::size_t axis = 0; axis < shape.grid.size(); ++axis) {
        draft.distribute(shape.grid[axis],
                         {open_level("for"), level(sums.blocks.at(axis), axis == 0 ? "g.0" : "g.1"),
                          axis == 0 ? level(shape.x, "l.0") : level(shape.y, "l.1")},
                         vector_level(axis == 0 ? shape.lanes : 1));
        const Inames& parts = draft.kernel().splits.at(shape.grid[axis]).parts;
        outer.push_back(parts[1]);
        threads.push_back(parts[2]);
    }
    for (const auto& size : sums.sizes) draft.call("fix_parameters", {named(size, ir::variable(size))});
    for (const auto& array : sums.arrays) {
        const std::string partial = draft.kernel().fresh_name(array + "_partial");
        const NameSet older = to_name_set(mapped(draft.kernel().instructions, &Instruction::id));
        draft.call("buffer_atomics", {array, join(outer)});
        for (const auto& instruction : std::vector(draft.kernel().instructions))
            if (!older.contains(instruction.id)) share_cells(draft, instruction, shape);
        // All threads would meet in one cell, so each keeps its sum in a register first.
        if (draft.kernel().variable(partial).shape.empty())
            draft.call("buffer_atomics", {partial, cat("{}, {}", join(outer), join(threads))});
    }
}

/// False if the sums do not fit shared memory.
bool measure_sums(const Analysis& analysis, const std::vector<Expr>& targets, PartialSums& sums) {
    for (const auto& target : targets) {
        if (!sums.arrays.insert(target->name).second) continue;
        const ir::Variable& array = analysis.kernel().variable(target->name);
        double cells = 1;
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            const Expr& subscript = target->args[axis];
            const auto is_known = [&](const std::string& name) { return analysis.calls().sizes.contains(name); };
            if (subscript->op == Op::Variable && contains(sums.rows, subscript->name)) continue;
            if (!is_affine(array.shape[axis]) || !all_of(variables_in(array.shape[axis]), is_known)) return false;
            sums.sizes.merge(variables_in(array.shape[axis]));
            cells *= static_cast<double>(evaluate(array.shape[axis], analysis.typical_sizes()).value_or(0));
        }
        sums.cells += cells;
        sums.bytes += cells * static_cast<double>(size_of(known_type(array.type)));
    }
    return sums.bytes <= static_cast<double>(analysis.calls().target.most_shared_bytes());
}

void offer_partial_sums(const Parallelism& launch, const std::vector<Expr>& targets, const std::string& along,
                        Mappings& offers) {
    constexpr double least_updates_of_a_cell = 4;
    const Analysis& analysis = launch.analysis();
    PartialSums sums{.shape = {.grid = {along}}};
    Shape& shape = sums.shape;
    for (const auto& loop : launch.outermost()) {
        const auto picks_row = [&](const Expr& target) {
            return any_of(target->args, [&](const Expr& index) { return same(index, ir::variable(loop)); });
        };
        if (loop == along) continue;
        if (sums.rows.empty() && all_of(targets, picks_row)) {
            sums.rows.push_back(loop);
        } else if (shape.grid.size() < 2) {
            shape.grid.push_back(loop);
        }
    }
    if (!measure_sums(analysis, targets, sums)) return;
    const Inames down(shape.grid.begin() + 1, shape.grid.end());
    const bool sums_along_lanes = any_of(targets, [&](const Expr& target) {
        return any_of(target->args,
                      [&](const Expr& index) { return is_affine(index) && variables_in(index).contains(along); });
    });
    shape.lanes = sums_along_lanes ? 1 : lanes_along(launch, {along}, launch.outermost());
    const double steps = launch.trips(along) / static_cast<double>(shape.lanes);
    // The threads of a block take turns at a lone sum.
    const std::int64_t threads = sums.cells > static_cast<double>(sums.arrays.size()) ? 1024 : 128;
    shape.x = std::min(threads, power_of_two_above(steps));
    shape.y = std::min(threads / shape.x, power_of_two_above(longest_of(launch, down)));

    const double rows = longest_of(launch, sums.rows);
    const double updates = launch.trips(along) * longest_of(launch, down);
    const Card& card = analysis.card();
    const auto shared_bytes = static_cast<std::int64_t>(sums.bytes);
    const auto resident = card.multiprocessors * occupancy_of(card, shape.x * shape.y, 0, shared_bytes).blocks;
    const double blocks =
        std::min(static_cast<double>(resident) / rows, updates / sums.cells / least_updates_of_a_cell);
    const auto at_most = [](double wanted, double useful) {
        return static_cast<std::int64_t>(std::max(1.0, std::min(wanted, std::ceil(useful))));
    };
    sums.blocks[0] = at_most(blocks, steps / static_cast<double>(shape.x));
    sums.blocks[1] =
        at_most(blocks / static_cast<double>(sums.blocks[0]), longest_of(launch, down) / static_cast<double>(shape.y));

    // Each block does the work of several of those that have one iteration in each thread.
    Inames grid = shape.grid;
    append(grid, sums.rows);
    Load load = load_of(launch, {grid, {along}, down, shape.x, shape.y, shape.lanes, 1, 1, sums.arrays});
    const double turns = load.blocks / (rows * static_cast<double>(sums.blocks[0] * sums.blocks[1]));
    load.blocks /= turns;
    load.shared_bytes = shared_bytes;
    load.cache_bytes = load.cache_bytes * turns + sums.bytes;
    load.cycles *= turns;
    load.chain_microseconds = load.chain_microseconds * turns + 2 * latencies::cache;
    load.memory_bytes += load.blocks * sums.bytes;
    offers.push_back({"partial sums", [sums](const Site& site) { write_partial_sums(site, sums); }, {load}});
}

}  // namespace

void offer_partial_sums(const Parallelism& launch, Mappings& offers) {
    const std::vector<Expr> targets = launch.host().empty() ? summed_cells(launch) : std::vector<Expr>();
    if (targets.empty()) return;
    for (const auto& loop : launch.outermost()) offer_partial_sums(launch, targets, loop, offers);
}

}  // namespace polyc::autoschedule
