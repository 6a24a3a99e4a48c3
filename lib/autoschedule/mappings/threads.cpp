#include "autoschedule/mappings/threads.h"

#include <cmath>

#include "codegen/lowering/atomics.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {
namespace {

/// Where the row starts along which some loops run.
Expr start_of_row(const ir::Kernel& kernel, const Expr& cell, const Inames& along) {
    ir::Substitution zeros;
    for (const auto& loop : along) zeros[loop] = ir::integer(0);
    const ir::Variable& array = kernel.variable(cell->name);
    return array.is_temporary() ? ir::integer(0)
                                : ir::simplify(substitute(array.offset(inline_rules(cell)->args), zeros));
}

constexpr double bytes_of_sector = 32;
constexpr double bytes_of_line = 128;
constexpr std::int64_t registers_for_many_vectors = 48;
/// What the blocks on a multiprocessor can count on finding again in its L1 cache.
constexpr double bytes_kept_nearby = 128 << 10;

/// Adds up what each instruction of a launch asks of a block.
class LoadCounter {
  public:
    LoadCounter(const Parallelism& launch, const ThreadLayout& layout)
        : launch_(launch), analysis_(launch.analysis()), layout_(layout) {}

    Load run() {
        load_.threads = layout_.x * layout_.y * layout_.z;
        load_.registers =
            std::max(layout_.registers, layout_.lanes > 1 && layout_.unrolled > 2 ? registers_for_many_vectors : 0);
        load_.blocks = static_cast<double>(layout_.sharing_blocks);
        for (const auto& loop : layout_.grid) load_.blocks *= std::ceil(launch_.trips(loop) / in_block(loop));
        for (const std::size_t i : launch_.members()) add_instruction(i);
        add_traffic();
        const double warps = std::ceil(static_cast<double>(load_.threads) / warp_size);
        load_.cycles = warps * (std::max(issuing_, accessing_) + std::min(issuing_, accessing_) / 4);
        return load_;
    }

  private:
    /// What one pass over an array touches, in whole sectors.
    struct Pass {
        double of_block = 0;
        double of_launch = 0;
    };

    double width_of(const std::string& loop) const {
        if (contains(layout_.in_vectors, loop)) return launch_.trips(loop);
        if (loop == layout_.along_z) return static_cast<double>(layout_.z);
        return static_cast<double>(contains(layout_.along_x, loop)   ? layout_.x * layout_.lanes
                                   : contains(layout_.along_y, loop) ? layout_.y
                                                                     : 1);
    }

    /// How many iterations of a grid loop a block takes.
    double in_block(const std::string& loop) const {
        return width_of(loop) * together(loop) * static_cast<double>(is_unrolled(loop) ? layout_.unrolled : 1);
    }

    double together(const std::string& loop) const {
        return layout_.together.contains(loop) ? static_cast<double>(layout_.together.at(loop)) : 1;
    }

    bool is_unrolled(const std::string& loop) const {
        return layout_.unrolled_loop.empty() ? contains(layout_.along_x, loop) : loop == layout_.unrolled_loop;
    }

    double in_block(std::size_t instruction, const std::string& loop) const {
        const double trips = analysis_.trips(instruction, loop);
        if (contains(layout_.grid, loop)) return std::min(trips, in_block(loop));
        return width_of(loop) > 1 ? trips / static_cast<double>(layout_.sharing_blocks) : trips;
    }

    double steps_along(std::size_t instruction, const std::string& loop) const {
        return std::ceil(in_block(instruction, loop) / width_of(loop));
    }

    Stride stride_along(const ir::Access& access, const Inames& loops) const {
        Stride stride = Stride::None;
        for (const auto& loop : loops) stride = std::max(stride, analysis_.stride(access, loop));
        return stride;
    }

    /// How many loads or stores a thread's lanes take.
    double moves_of(const ir::Access& access) const {
        double step = 0;
        for (const auto& loop : layout_.along_x) step = std::max(step, analysis_.step(access, loop));
        const auto lanes = static_cast<double>(layout_.lanes);
        if (step < 1 || lanes == 1) return 1;
        if (layout_.tiled.contains(access.expr->name))
            return std::ceil(step * lanes * static_cast<double>(analysis_.cell_bytes(access)) / gpu_vector_bytes) +
                   (step == 1 ? 1 : 0);
        if (step > 1) return lanes;
        const Expr start = start_of_row(analysis_.kernel(), access.expr, layout_.along_x);
        if (layout_.shifted_at)
            return same(start, start_of_row(analysis_.kernel(), layout_.shifted_at, layout_.along_x)) ? 1 : lanes;
        return lanes / static_cast<double>(analysis_.divisor(start, layout_.lanes));
    }

    /// The L1 cache serves a warp one line in a cycle.
    double lines_of(const ir::Access& access) const {
        const double across = std::min<double>(warp_size, static_cast<double>(layout_.x));
        const double down = std::min(warp_size / across, static_cast<double>(layout_.y));
        const auto bytes = static_cast<double>(analysis_.cell_bytes(access));
        const auto lines_for = [&](const Inames& loops, double count, double lines_of_one) {
            double step = 0;
            for (const auto& loop : loops) step = std::max(step, analysis_.step(access, loop));
            return std::clamp(std::ceil(count * step * bytes / bytes_of_line), lines_of_one, count * lines_of_one);
        };
        const double in_row =
            std::min(across, lines_for(layout_.along_x, across * static_cast<double>(layout_.lanes), 1));
        return down > 1 ? lines_for(layout_.along_y, down, in_row) : in_row;
    }

    void add_instruction(std::size_t i) {
        constexpr double schedulers = 4;
        constexpr double shuffles = 12;
        constexpr double for_an_address = 2;
        constexpr double most_vectors_under_way = 4;
        const Instruction& instruction = analysis_.instruction(i);
        const Inames loops = analysis_.loops_in({i, i + 1}, launch_.host());
        double steps = 1;
        for (const auto& loop : loops) steps *= steps_along(i, loop);
        const auto is_in = [&](const Inames& some) {
            return any_of(some, [&](const auto& loop) { return contains(loops, loop); });
        };
        const auto is_shared = [&](const std::string& loop) { return width_of(loop) > 1 && !contains(loops, loop); };
        if (instruction.kind == Instruction::Kind::Finish && any_of(analysis_.instruction(i - 1).inames, is_shared)) {
            has_all_reduce_ = true;
            issuing_ += steps * shuffles / schedulers;
            load_.chain_microseconds += steps * latencies::all_reduce * (load_.threads > warp_size ? 1.5 : 1);
            return;
        }

        const bool is_along_x = is_in(layout_.along_x);
        double requests = 0;
        double widening = 0;
        bool has_single_loads = false;
        // In how many of its steps it reads something for the first time.
        double fresh_steps = 0;
        for (const auto& access : analysis_.array_accesses(i)) {
            if (instruction.assignment().is_atomic && instruction.writes(access.expr->name)) {
                if (access.is_write) add_atomic(access, loops, steps);
                continue;
            }
            const bool is_new = add_pass(access, loops);
            if (!is_new && layout_.held.contains(access.expr->name)) continue;
            if (is_new && layout_.merged.contains(access.expr->name)) continue;
            const bool is_tiled = layout_.tiled.contains(access.expr->name);
            if (is_tiled && !is_new) continue;
            // A tile's vectors also cover the inner loops that run along its rows.
            double share = 1;
            for (const auto& loop : loops)
                if (is_tiled && width_of(loop) == 1 && !is_unrolled(loop) &&
                    analysis_.stride(access, loop) == Stride::Unit)
                    share /= steps_along(i, loop);
            for (const auto& loop : loops) share /= analysis_.step(access, loop) == 0 ? together(loop) : 1;
            const double moves = moves_of(access);
            if (analysis_.cell_bytes(access) < 4 && is_along_x) widening += share * static_cast<double>(layout_.lanes);
            requests += share * moves;
            accessing_ += share * steps * moves * lines_of(access);
            if (access.is_write) continue;
            double own_steps = 1;
            for (const auto& loop : loops)
                if (analysis_.stride(access, loop) != Stride::None) own_steps *= steps_along(i, loop) / together(loop);
            // Lanes that load one by one are not hoisted out of the unrolled steps.
            has_single_loads = has_single_loads || (moves > 1 && !is_tiled);
            fresh_steps = std::max(fresh_steps, (is_tiled ? share : 1) * own_steps);
        }
        const double lanes = is_in(layout_.in_vectors) ? launch_.trips(loops.back())
                                                       : static_cast<double>(is_along_x ? layout_.lanes : 1);
        issuing_ += steps * (lanes * analysis_.operations(i) + widening + requests * (1 + for_an_address)) / schedulers;
        // Where nothing is stored, CUDA's compiler starts the loads of several steps at once.
        const std::int64_t by_itself = instruction.kind != Instruction::Kind::Update ? 1 : lanes > 1 ? 2 : 6;
        const auto at_once = static_cast<double>(std::max(
            any_of(loops, [&](const auto& loop) { return is_unrolled(loop); }) ? layout_.unrolled : 1, by_itself));
        round_trips_ += std::ceil(fresh_steps / std::min(at_once, has_single_loads ? 1
                                                                  : lanes > 1      ? most_vectors_under_way
                                                                                   : at_once));
        if (fresh_steps > 0 && layout_.together.empty())
            load_.chain_microseconds += (steps - fresh_steps) / at_once * latencies::nearby;
        // A warp alone starts an instruction in every other cycle.
        load_.chain_microseconds +=
            steps * std::max(latencies::arithmetic, 2 * lanes * analysis_.operations(i) / analysis_.card().megahertz);
    }

    /// The L2 cache does the updates of a line one after another. No thread waits for them.
    void add_atomic(const ir::Access& target, const Inames& loops, double steps) {
        constexpr double cycles_in_shared_memory = 4;
        constexpr double seconds_of_an_update = 2e-9;
        constexpr double lines_at_once = 200;
        if (layout_.held.contains(target.expr->name)) {
            accessing_ += steps * static_cast<double>(layout_.lanes) * cycles_in_shared_memory;
            return;
        }
        add_pass(target, loops);
        accessing_ += steps * lines_of(target);
        const auto bytes = static_cast<double>(analysis_.cell_bytes(target));
        const double together = stride_along(target, layout_.along_x) == Stride::Unit ? bytes_of_sector / bytes : 1;
        const double lines = std::clamp(analysis_.array_bytes(target.expr->name) / bytes_of_line, 1.0, lines_at_once);
        load_.memory_bytes += analysis_.points(target.instruction, launch_.host()) / together * seconds_of_an_update /
                              lines * analysis_.card().rates.copy;
    }

    /// Whether it is the first that reads, or that writes, its array.
    bool add_pass(const ir::Access& access, const Inames& loops) {
        const auto bytes = static_cast<double>(analysis_.cell_bytes(access));
        Pass pass{bytes, bytes};
        double run_in_block = bytes;
        double run_in_launch = bytes;
        for (const auto& loop : loops) {
            const Stride stride = analysis_.stride(access, loop);
            if (stride == Stride::None) continue;
            const double some = in_block(access.instruction, loop);
            const double all = analysis_.trips(access.instruction, loop);
            pass = {pass.of_block * some, pass.of_launch * all};
            if (stride != Stride::Unit) continue;
            run_in_block = std::max(run_in_block, bytes * some);
            run_in_launch = std::max(run_in_launch, bytes * all);
        }
        pass.of_block *= std::max(1.0, bytes_of_sector / run_in_block);
        pass.of_launch = std::min(pass.of_launch * std::max(1.0, bytes_of_sector / run_in_launch),
                                  analysis_.array_bytes(access.expr->name));
        double of_all_launches = pass.of_launch;
        for (const auto& loop : launch_.host())
            if (analysis_.stride(access, loop) != Stride::None)
                of_all_launches *= analysis_.trips(access.instruction, loop);
        double& in_use = bytes_in_use_[access.expr->name];
        in_use = std::max(in_use, std::min(of_all_launches, analysis_.array_bytes(access.expr->name)));
        auto& passes = passes_[{access.expr->name, access.is_write}];
        const bool is_first = passes.empty();
        // Each reduction has a loop of its own.
        const bool is_update = analysis_.instruction(access.instruction).kind == Instruction::Kind::Update;
        Pass& known = passes[{loops, is_update ? access.instruction : 0}];
        // Several accesses may take different parts of an argument.
        const double whole = analysis_.array_bytes(access.expr->name);
        const double most_bytes = std::isinf(whole) ? known.of_launch : whole;
        known = {std::max(known.of_block, pass.of_block),
                 std::min(known.of_launch + pass.of_launch, std::max(pass.of_launch, most_bytes))};
        return is_first;
    }

    /// A later pass over an array finds it in a cache if the blocks that are under way fit into that.
    void add_traffic() {
        const Card& card = analysis_.card();
        const auto multiprocessors = static_cast<double>(card.multiprocessors);
        const double under_way = std::min(
            load_.blocks,
            multiprocessors * static_cast<double>(occupancy_of(card, load_.threads, load_.registers, 0).blocks));
        for (const auto& [use, passes] : passes_) {
            Pass largest;
            for (const auto& entry : passes)
                largest = {std::max(largest.of_block, entry.second.of_block),
                           std::max(largest.of_launch, entry.second.of_launch)};
            Pass later = {-largest.of_block, -largest.of_launch};
            for (const auto& entry : passes)
                later = {later.of_block + entry.second.of_block, later.of_launch + entry.second.of_launch};
            if (layout_.merged.contains(use.first))
                later = {std::max(later.of_block - largest.of_block, 0.0),
                         std::max(later.of_launch - largest.of_launch, 0.0)};
            if (layout_.held.contains(use.first)) later = {};
            const bool stays_nearby = largest.of_block * std::ceil(under_way / multiprocessors) < bytes_kept_nearby;
            const double in_cache = std::min(largest.of_block * under_way, largest.of_launch) / card.cache_bytes;
            const double missed = std::clamp(in_cache - 0.25, 0.0, 1.0);
            load_.cache_bytes += largest.of_block + (stays_nearby ? 0 : later.of_block);
            load_.memory_bytes += largest.of_launch + missed * later.of_launch;
        }
        // Memory stands idle while the few blocks of a multiprocessor wait for their reductions.
        const double resident = under_way / multiprocessors;
        if (has_all_reduce_ && load_.blocks > under_way) load_.memory_bytes *= 1 + 0.3 / (resident * resident);
        // Launches in a loop find their arrays where the one before has left them.
        double in_use = 0;
        for (const auto& entry : bytes_in_use_) in_use += entry.second;
        if (!launch_.host().empty() && in_use < 0.6 * card.cache_bytes) load_.memory_bytes = 0;
        load_.chain_microseconds += round_trips_ * (load_.memory_bytes > 0 ? latencies::memory : latencies::cache);
    }

    const Parallelism& launch_;
    const Analysis& analysis_;
    const ThreadLayout& layout_;
    Load load_;
    // The cycles of one warp.
    double issuing_ = 0;
    double accessing_ = 0;
    /// How often a thread waits for its loads.
    double round_trips_ = 0;
    bool has_all_reduce_ = false;
    /// By array, over all turns of the host's loops.
    std::map<std::string, double> bytes_in_use_;
    /// By array and whether it is written, and then by the loops of the pass.
    std::map<std::pair<std::string, bool>, std::map<std::pair<Inames, std::size_t>, Pass>> passes_;
};

/// The lanes of an atomic update that a GPU takes at once. Any more would only part the cells of neighbouring threads.
std::int64_t atomic_lanes(const ir::Kernel& kernel, const Instruction& update) {
    if (!codegen::term_for_vector_atomic(kernel, update, plain_integer)) return 1;
    const ir::Variable& array = kernel.variable(update.targets[0]->name);
    std::vector<Expr> next_row(array.shape.size(), ir::integer(0));
    if (next_row.size() < 2 || contains(array.shape, nullptr)) return gpu_vector_bytes;
    next_row.end()[-2] = ir::integer(1);
    return known_divisor(array.offset(next_row), gpu_vector_bytes, kernel.parameter_divisors(gpu_vector_bytes));
}

}  // namespace

Load load_of(const Parallelism& launch, const ThreadLayout& layout) {
    return LoadCounter(launch, layout).run();
}

double ideal_microseconds(const Analysis& analysis, Span span) {
    Load load{.blocks = static_cast<double>(analysis.card().multiprocessors)};
    for (std::size_t i = span.first; i < span.end; ++i)
        for (const auto& access : analysis.array_accesses(i))
            load.cache_bytes += analysis.points(i) * static_cast<double>(analysis.cell_bytes(access)) / load.blocks;
    return estimate(load, analysis.card()).cache;
}

Inames in_memory_order(const Parallelism& launch, Inames loops) {
    constexpr double farthest = 1e12;
    const Analysis& analysis = launch.analysis();
    std::map<std::string, double> distances;
    for (const std::size_t i : launch.members()) {
        for (const auto& access : analysis.array_accesses(i)) {
            double bytes = static_cast<double>(analysis.cell_bytes(access));
            for (const auto& loop : analysis.instruction(i).inames)
                bytes *= analysis.step(access, loop) > 0 ? analysis.trips(i, loop) : 1;
            for (const auto& loop : loops)
                distances[loop] += bytes * std::log1p(std::min(analysis.step(access, loop), farthest));
        }
    }
    std::ranges::stable_sort(loops, {}, [&](const std::string& loop) { return distances[loop]; });
    return loops;
}

Expr unaligned_row(const Parallelism& launch, const Inames& along, std::int64_t lanes) {
    const Analysis& analysis = launch.analysis();
    Expr found;
    for (const std::size_t i : launch.members()) {
        for (const auto& access : analysis.array_accesses(i)) {
            const Expr cell = inline_rules(access.expr);
            if ((found && !access.is_write) || cell->args.size() < 2 || !all_of(cell->args, ir::is_affine)) continue;
            // The loops that pick the row have to be outside.
            const NameSet names = variables_in(cell);
            const Inames loops =
                filtered(analysis.instruction(i).inames, [&](const auto& loop) { return names.contains(loop); });
            if (!loops.empty() && contains(along, loops.back()) &&
                same(cell->args.back(), ir::variable(loops.back())) &&
                analysis.divisor(start_of_row(analysis.kernel(), cell, along), lanes) < lanes)
                found = cell;
        }
    }
    // Only one row of an array can say where the vectors start.
    for (const std::size_t i : launch.members())
        for (const auto& access : analysis.array_accesses(i))
            if (found && access.expr->name == found->name &&
                any_of(along, [&](const auto& loop) { return analysis.step(access, loop) > 0; }) &&
                !same(start_of_row(analysis.kernel(), access.expr, along),
                      start_of_row(analysis.kernel(), found, along)))
                return nullptr;
    return found;
}

Inames grid_of(const Inames& candidates, const std::string& first) {
    Inames grid = {first};
    for (const auto& loop : candidates)
        if (grid.size() < 3) add_once(grid, loop);
    return grid;
}

Inames choose_team(const Parallelism& launch, const Inames& grid, bool is_along_warp) {
    Inames candidates = filtered(launch.loops(), [&](const auto& loop) {
        return !contains(grid, loop) && launch.trips(loop) >= 2 && launch.can_be_shared(loop);
    });
    const auto rank = [&](const std::string& loop) {
        return std::pair(2 * launch.trips(loop) < warp_size, launch.count_accesses(loop, Stride::Scattered));
    };
    if (is_along_warp)
        std::stable_sort(candidates.begin(), candidates.end(),
                         [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    return launch.one_for_each_instruction(candidates);
}

double longest_of(const Parallelism& launch, const Inames& loops) {
    double most = 1;
    for (const auto& loop : loops) most = std::max(most, launch.trips(loop));
    return most;
}

std::int64_t lanes_along(const Parallelism& launch, const Inames& along, const Inames& parallel) {
    // Below so many iterations, more threads pay better than vectors do.
    constexpr double least_for_vectors = 1 << 16;
    constexpr double most_inside = 32;
    const Analysis& analysis = launch.analysis();
    std::int64_t widest = 0;
    std::int64_t most_lanes = gpu_vector_bytes;
    double most = 0;
    for (const std::size_t i : launch.members()) {
        const Instruction& instruction = analysis.instruction(i);
        // The lanes go innermost, which changes nothing for the loops of a reduction, and multiplies the code of
        // others.
        double inside = 1;
        bool is_inside = false;
        for (const auto& loop : instruction.inames) {
            if (is_inside && !contains(parallel, loop) && instruction.kind != Instruction::Kind::Update)
                inside *= analysis.trips(i, loop);
            is_inside = is_inside || contains(along, loop);
        }
        const auto is_bound = [&](const Expr& target) {
            return analysis.kernel().bounding_scalars().contains(target->name);
        };
        if (inside > most_inside || (is_inside && any_of(instruction.targets, is_bound))) return 1;
        most = std::max(most, analysis.points(i, launch.host()));
        for (const auto& access : analysis.array_accesses(i)) {
            if (!any_of(along, [&](const auto& loop) { return analysis.stride(access, loop) == Stride::Unit; }))
                continue;
            widest = std::max(widest, analysis.cell_bytes(access));
            if (access.is_write && instruction.assignment().is_atomic)
                most_lanes = std::min(most_lanes, atomic_lanes(analysis.kernel(), instruction));
        }
    }
    std::int64_t lanes = widest == 0 || most < least_for_vectors ? 1 : std::min(most_lanes, gpu_vector_bytes / widest);
    // The vectors at the ends of a ragged loop go lane by lane.
    const auto is_long = [&](const auto& loop) {
        return launch.trips(loop) >= (analysis.as_ragged(loop) != nullptr ? 128.0 : 2.0) * static_cast<double>(lanes);
    };
    while (lanes > 1 && !all_of(along, is_long)) lanes /= 2;
    return lanes;
}

}  // namespace polyc::autoschedule
