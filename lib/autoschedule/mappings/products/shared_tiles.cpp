// A contraction on a GPU. A block copies the next tiles to shared memory while it works on the current ones, and each
// thread keeps a rectangle of results in its registers.

#include <cmath>

#include "autoschedule/mappings/products/contraction.h"
#include "autoschedule/mappings/products/split_sums.h"
#include "autoschedule/mappings/tensor_products.h"
#include "autoschedule/mappings/threads.h"
#include "ir/types/typing.h"

namespace polyc::autoschedule {
namespace {

/// After each row of a tile, so that the rows start in different banks.
constexpr std::int64_t spare_cells = 4;
constexpr std::int64_t threads_along_y = 16;

/// Cells of 8 bytes lie as the fragments of the tensor cores do. With smaller ones, pairs of neighbouring threads read
/// the same vector, which shared memory serves twice as fast.
struct Tiling {
    std::int64_t lanes = 1;
    std::int64_t threads_along_z = 1;
    // A thread's vectors along a row, and its rows.
    std::int64_t across = 1;
    std::int64_t down = 1;
    /// The terms in a tile.
    std::int64_t depth = 1;
    bool uses_tensor_cores = false;
    /// The terms of one block, if blocks share a sum.
    std::int64_t chunk = 0;

    bool has_wide_cells() const { return lanes == 2; }
    std::int64_t threads_along_x() const { return has_wide_cells() ? 4 : 2; }
    std::int64_t threads() const { return threads_along_x() * threads_along_y * threads_along_z; }
    /// The columns that the threads cover with one vector each.
    std::int64_t sweep() const { return lanes * (has_wide_cells() ? 4 * threads_along_z : threads_along_y); }
    std::int64_t columns() const { return across * sweep(); }
    std::int64_t row_threads() const { return has_wide_cells() ? threads_along_y : 2 * threads_along_z; }
    std::int64_t rows() const { return down * row_threads(); }
    /// Whether a thread has neighbouring rows, which it reads as vectors.
    bool has_row_vectors() const { return !has_wide_cells() && down % lanes == 0; }
    std::int64_t side_of(const Operand& operand) const { return operand.is_of_columns ? columns() : rows(); }

    Literal x() const { return level(threads_along_x(), "l.0"); }
    static Literal y() { return level(threads_along_y, "l.1"); }
    Literal z() const { return level(threads_along_z, "l.2"); }
    Literal vector() const { return level(lanes, "vec"); }
};

bool runs_along_terms(const Operand& operand) {
    return operand.term_axis > operand.side_axis;
}

/// Whether its copy turns it, so that threads find their rows or columns side by side. Such a copy moves single cells,
/// and smaller ones than these could not move in the background.
bool is_turned(const Operand& operand, const Tiling& tiling) {
    return operand.is_matrix() && runs_along_terms(operand) && operand.cell_bytes == 4 &&
           (operand.is_of_columns ? !tiling.has_wide_cells() : tiling.has_row_vectors());
}

/// Whether each term is a sum of `f64` products, of a factor for the rows and one for the columns.
bool suits_tensor_cores(const Analysis& analysis, const Contraction& product) {
    const std::function<bool(const Expr&)> suits = [&](const Expr& term) {
        if (term->op == Op::Add) return all_of(term->args, suits);
        const auto varies_with_just = [&](const Expr& factor, const std::string& own, const std::string& other) {
            return variables_in(factor).contains(own) && !variables_in(factor).contains(other);
        };
        const auto fits = [&](const Expr& left, const Expr& right) {
            return varies_with_just(left, product.rows, product.columns) &&
                   varies_with_just(right, product.columns, product.rows);
        };
        return term->op == Op::Multiply && term->type == Type::F64 &&
               (fits(term->args[0], term->args[1]) || fits(term->args[1], term->args[0]));
    };
    return all_of(product.updates, [&](std::size_t index) {
        const Instruction& update = analysis.instruction(index);
        return is_plain_sum(update) && analysis.kernel().variable(update.targets[0]->name).type == Type::F64 &&
               suits(ir::Typer(analysis.kernel(), Type::I32).value_as(inline_rules(update.values[0]), Type::F64));
    });
}

std::int64_t shared_bytes_of(const Contraction& product, const Tiling& tiling) {
    std::int64_t cells = 0;
    for (const auto& operand : product.operands) {
        const std::int64_t side = operand.side_axis ? tiling.side_of(operand) : 1;
        const std::int64_t terms = operand.term_axis ? tiling.depth : 1;
        cells += side * terms + spare_cells * (runs_along_terms(operand) && !is_turned(operand, tiling) ? side : terms);
    }
    return 2 * cells * gpu_vector_bytes / tiling.lanes;
}

/// The cycles that one term takes a block. They go to arithmetic or to shared memory.
double cycles_of_term(const Analysis& analysis, const Contraction& product, const Tiling& tiling) {
    constexpr double shared_bytes_per_cycle = 128;
    const Card& card = analysis.card();
    const double flops = tiling.has_wide_cells() ? card.rates.f64 * (tiling.uses_tensor_cores ? 2 : 1) : card.rates.f32;
    const double products_per_cycle = flops / 2 / 1e6 / card.megahertz / static_cast<double>(card.multiprocessors);
    double products = 0;
    double cells = 0;
    for (const auto& operand : product.operands) {
        if (!operand.is_matrix()) continue;
        products += 0.5;
        cells += static_cast<double>(operand.is_of_columns ? tiling.across * tiling.lanes : tiling.down);
    }
    const double arithmetic = products * static_cast<double>(tiling.rows() * tiling.columns()) / products_per_cycle;
    // A warp shares each fragment of the tensor cores among four or eight lanes, and any other read between two.
    const double bytes = static_cast<double>(tiling.threads() * gpu_vector_bytes) / static_cast<double>(tiling.lanes) *
                         cells / (tiling.uses_tensor_cores ? 5 : 2);
    const double reading =
        bytes / shared_bytes_per_cycle * (tiling.has_wide_cells() || tiling.has_row_vectors() ? 1 : 1.5);
    // The tensor cores and the other arithmetic on `f64` take turns.
    constexpr double cycles_of_operation = 0.3;
    if (tiling.uses_tensor_cores)
        return arithmetic + reading +
               cycles_of_operation * static_cast<double>(tiling.threads()) / warp_size *
                   (product.row_operations * static_cast<double>(tiling.down) +
                    product.column_operations * static_cast<double>(tiling.across));
    return std::max(arithmetic, reading) + std::min(arithmetic, reading) / 3;
}

/// Those that have results. Under a triangle, the trips are those of the middle row.
double blocks_with_results(const Parallelism& launch, const Contraction& product, const Tiling& tiling) {
    const auto rows = static_cast<double>(tiling.rows());
    const auto columns = static_cast<double>(tiling.columns());
    const double down = launch.trips(product.rows);
    const double across = launch.trips(product.columns);
    if (!product.has_ragged_results) return std::ceil(down / rows) * std::ceil(across / columns);
    return std::ceil((down * across + std::max(down, across) * (rows + columns) * 2 / 3) / (rows * columns));
}

Load load_of_tiles(const Parallelism& launch, const Contraction& product, const Tiling& tiling) {
    // Of a multiprocessor's time, for each tile; and the further wait at its barrier, in which only other blocks work.
    constexpr double copy_cycles = 100;
    constexpr double barrier_cycles = 400;
    const Analysis& analysis = launch.analysis();
    const auto rows = static_cast<double>(tiling.rows());
    const auto columns = static_cast<double>(tiling.columns());
    const auto depth = static_cast<double>(tiling.depth);
    const auto cell_bytes = static_cast<double>(product.cell_bytes);
    const std::int64_t sums = std::ssize(product.updates) * tiling.down * tiling.across * tiling.lanes;
    Load load{.blocks = blocks_with_results(launch, product, tiling),
              .threads = tiling.threads(),
              .registers = 56 + sums * product.cell_bytes / 4,
              .shared_bytes = shared_bytes_of(product, tiling)};
    double tiles = std::ceil(launch.trips(product.terms) / depth);
    if (tiling.chunk > 0) {
        load.blocks *= std::ceil(launch.trips(product.terms) / static_cast<double>(tiling.chunk));
        tiles = static_cast<double>(tiling.chunk) / depth;
    }
    for (const auto& loop : product.outer_terms) tiles *= launch.trips(loop);
    for (const auto& loop : product.batches) (loop == product.batches[0] ? load.blocks : tiles) *= launch.trips(loop);

    const Card& card = analysis.card();
    const auto multiprocessors = static_cast<double>(card.multiprocessors);
    const auto resident =
        static_cast<double>(occupancy_of(card, load.threads, load.registers, load.shared_bytes).blocks);
    // The empty blocks beyond a triangle are dealt out too, so some multiprocessors get only full ones.
    if (product.has_ragged_results)
        load.blocks = std::clamp(multiprocessors * resident, load.blocks, load.blocks + multiprocessors / 2);
    // Few warps leave gaps between their instructions, which other blocks would fill.
    const double together = std::clamp(resident, 1.0, std::ceil(load.blocks / multiprocessors));
    const double gaps = 64 / static_cast<double>(load.threads) / together / together;
    const double tile_cycles = depth * cycles_of_term(analysis, product, tiling) + copy_cycles;
    const double result_bytes = rows * columns * cell_bytes * (product.stores_along_columns ? 1 : 4);
    load.cycles = tiles * tile_cycles * (1 + gaps) + result_bytes / 32;
    load.cache_bytes = tiles * static_cast<double>(load.shared_bytes) / 4 + result_bytes;
    // Under a triangle, the longest block has twice the terms of the mean one.
    const double waiting = tiles * (barrier_cycles + (product.has_ragged_terms ? 2 * tile_cycles : 0));
    load.chain_microseconds = 3 * latencies::memory + waiting / card.megahertz;
    return load;
}

/// Neighbouring threads copy neighbouring vectors.
void spread_copy(Draft& draft, const Operand& operand, const OperandTile& tile, const Tiling& tiling) {
    const auto spread = [&](const std::string& loop, const Levels& levels) {
        draft.distribute(loop, {open_level("unr")}, levels);
    };
    if (!operand.is_matrix()) {
        spread(operand.side_axis ? tile.side_loop : tile.term_loop, {tiling.z(), Tiling::y(), tiling.x()});
    } else if (is_turned(operand, tiling)) {
        spread(tile.side_loop, {tiling.z(), tiling.x()});
        spread(tile.term_loop, {Tiling::y()});
    } else if (runs_along_terms(operand)) {
        spread(tile.side_loop, {tiling.z(), Tiling::y()});
        spread(tile.term_loop, {tiling.x(), tiling.vector()});
    } else {
        spread(tile.side_loop, {tiling.has_wide_cells() ? tiling.z() : Tiling::y(), tiling.x(), tiling.vector()});
        spread(tile.term_loop, {tiling.has_wide_cells() ? Tiling::y() : tiling.z()});
    }
}

void write_shared_tiles(const Site& site, const Inames& host, Contraction product, const Tiling& tiling) {
    Draft& draft = site.draft();
    site.describe("tiles in shared memory, and a square of results in each thread's registers");
    if (tiling.chunk > 0) product = in_chunks(draft, product, tiling.chunk);
    share_terms(draft, product);
    const Expr across = draft.knob("across", {tiling.across, 8 / tiling.lanes, 4 / tiling.lanes});
    const Expr down = draft.knob("down", {tiling.down, 8, 4});
    const bool is_wide = tiling.has_wide_cells();
    draft.distribute(product.columns, {open_level("g.0"), level(across, "ilp")},
                     is_wide ? Levels{tiling.z(), tiling.x(), tiling.vector()} : Levels{Tiling::y(), tiling.vector()});
    if (tiling.has_row_vectors()) {
        const Expr vectors = make(Op::FloorDivide, {down, ir::integer(tiling.lanes)});
        draft.distribute(product.rows, {open_level("g.1"), level(vectors, "ilp")},
                         {tiling.z(), tiling.x(), level(tiling.lanes, "ilp")});
    } else {
        draft.distribute(product.rows, {open_level("g.1"), level(down, "ilp")},
                         is_wide ? Levels{Tiling::y()} : Levels{tiling.z(), tiling.x()});
    }
    if (!product.batches.empty()) draft.call("tag_inames", {product.batches[0] + ":g.2"});
    if (tiling.uses_tensor_cores)
        draft.call("split_iname", {product.terms, tiling.depth});
    else
        draft.distribute(product.terms, {open_level("for")}, {level(tiling.depth, "unr")}, {last_slab()});

    const auto outer_part = [&](const std::string& loop) { return draft.kernel().splits.at(loop).parts[0]; };
    const Inames terms = inner_parts(draft, product.terms);
    // A block on the far side of a triangle has no results, and so copies nothing.
    Inames around = host;
    for (const Inames& more : {product.batches, product.outer_terms}) append(around, more);
    append(around, mapped(Inames{product.rows, product.columns, product.terms}, outer_part));
    const auto tiles = mapped(product.operands, [&](const Operand& operand) {
        const Inames side = inner_parts(draft, operand.is_of_columns ? product.columns : product.rows);
        return stage_operand(draft, product, operand, side, terms, around);
    });
    const std::string names = join(mapped(tiles, &OperandTile::name));
    draft.call(tiling.uses_tensor_cores ? "use_tensor_cores" : "pad_tiles",
               {tiling.uses_tensor_cores ? terms[0] : names});

    const auto times = [](std::int64_t factor, const Expr& value) {
        return make(Op::Multiply, {ir::integer(factor), value});
    };
    for (std::size_t i = 0; i < tiles.size(); ++i) {
        const Operand& operand = product.operands[i];
        spread_copy(draft, operand, tiles[i], tiling);
        if (!operand.is_matrix()) continue;
        const bool turns = is_turned(operand, tiling);
        if (turns) draft.call("tag_array_axes", {tiles[i].name, "N0, N1"});
        const Expr row = runs_along_terms(operand) && !turns ? ir::integer(tiling.depth)
                         : operand.is_of_columns             ? times(tiling.sweep(), across)
                                                             : times(tiling.row_threads(), down);
        const Expr padded_row = make(Op::Add, {row, ir::integer(spare_cells)});
        draft.call("add_padding", {tiles[i].name, turns ? 1 : 0, times(gpu_vector_bytes / tiling.lanes, padded_row)});
    }
    draft.call("double_buffer", {names, outer_part(product.terms)});
}

std::vector<Tiling> tilings_for(const Analysis& analysis, const Contraction& product) {
    const bool is_wide = product.cell_bytes > 4;
    const std::int64_t most_sums = is_wide ? 48 : 64;
    const std::int64_t lanes = is_wide ? 2 : 4;
    const bool uses_tensor_cores = product.cell_bytes == 8 && suits_tensor_cores(analysis, product);
    std::vector<Tiling> all;
    for (const std::int64_t z : is_wide ? std::vector<std::int64_t>{4, 2} : std::vector<std::int64_t>{8, 4})
        for (std::int64_t across = 1; across * lanes <= 8; ++across)
            for (std::int64_t down = 2; down <= 8; down += 2)
                for (std::int64_t depth = 16; depth <= (uses_tensor_cores ? 32 : 16); depth *= 2)
                    if (std::ssize(product.updates) * across * lanes * down <= most_sums)
                        all.push_back({lanes, z, across, down, depth, uses_tensor_cores});
    return filtered(all, [&](const Tiling& tiling) {
        return shared_bytes_of(product, tiling) <= analysis.calls().target.most_shared_bytes();
    });
}

}  // namespace

void offer_shared_tiles(const Parallelism& launch, Mappings& offers) {
    for (const Contraction& product : contractions_in(launch)) {
        if (product.cell_bytes > 8) continue;
        const auto offer = [&](const std::string& family, const Tiling& tiling) -> Mapping& {
            const auto write = [host = launch.host(), product, tiling](const Site& site) {
                write_shared_tiles(site, site.renamed(host), renamed(product, site), tiling);
            };
            return offers.emplace_back(Mapping{family, write, {load_of_tiles(launch, product, tiling)}});
        };
        const SumLoops loops = {product.rows, product.columns, product.terms};
        for (Tiling tiling : tilings_for(launch.analysis(), product)) {
            offer("tiles", tiling);
            tiling.chunk = terms_in_chunk(launch, loops, blocks_with_results(launch, product, tiling), tiling.depth);
            if (tiling.chunk > 0 && !product.has_ragged_terms)
                offer("tiles of chunks", tiling).loads.push_back(load_of_adding_chunks(launch, loops, tiling.chunk));
        }
    }
}

}  // namespace polyc::autoschedule
