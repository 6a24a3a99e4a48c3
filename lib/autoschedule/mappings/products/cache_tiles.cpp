// A contraction on a CPU. A strip of the rows' operands stays in the first cache and a tile of the columns' in the
// second, while a few rows of two vectors of results stay in registers.

#include <cmath>

#include "autoschedule/mappings/cores.h"
#include "autoschedule/mappings/products/contraction.h"
#include "support/integers.h"

namespace polyc::autoschedule {
namespace {

struct CacheTiling {
    // The results in registers, and how many such strips and panels a core takes at a time.
    std::int64_t down = 1;
    std::int64_t across = 1;
    std::int64_t strips = 1;
    std::int64_t panels = 1;
    std::int64_t depth = 1;
};

/// How many steps of `step` a block takes, so that the blocks are equal and have about `most` iterations at most.
std::int64_t steps_in_block(double trips, std::int64_t step, double most) {
    return static_cast<std::int64_t>(std::ceil(trips / std::ceil(trips / most) / static_cast<double>(step)));
}

/// The columns that one panel reads come to lie together, term after term.
void lay_out_in_panels(Draft& draft, const Operand& operand, const OperandTile& tile, std::int64_t across) {
    const bool is_turned = operand.side_axis < operand.term_axis;
    if (!is_turned) draft.call("split_iname", {tile.side_loop, across, named("inner_tag", "vec")});
    draft.call("split_array_axis", {tile.name, is_turned ? 0 : 1, across});
    draft.call("tag_array_axes", {tile.name, is_turned ? "N2, N0, N1" : "N1, N2, N0"});
}

void write_cache_tiles(const Site& site, const Inames& host, const Contraction& product, const CacheTiling& tiling) {
    Draft& draft = site.draft();
    site.describe("tiles in the caches, and a rectangle of results in SIMD registers");
    share_terms(draft, product);
    draft.distribute(product.rows, {open_level("g.1"), level(tiling.strips, "for")}, {level(tiling.down, "ilp")});
    draft.distribute(product.columns, {open_level("g.0"), level(tiling.panels, "for")}, {level(tiling.across, "vec")});
    if (!product.batches.empty()) draft.call("tag_inames", {product.batches[0] + ":g.2"});
    draft.call("split_iname", {product.terms, tiling.depth});
    const Inames rows = draft.kernel().splits.at(product.rows).parts;
    const Inames columns = draft.kernel().splits.at(product.columns).parts;
    const Inames terms = draft.kernel().splits.at(product.terms).parts;
    Inames nest = product.outer_terms;
    append(nest, Inames{terms[0], rows[1], columns[1], terms[1]});
    draft.call("prioritize_loops", {join(nest)});

    Inames around_panels = host;
    for (const Inames& more : {product.batches, product.outer_terms, Inames{rows[0], columns[0], terms[0]}})
        append(around_panels, more);
    Inames around_strip = around_panels;
    around_strip.push_back(rows[1]);
    const auto tiles = mapped(product.operands, [&](const Operand& operand) {
        return operand.is_of_columns
                   ? stage_operand(draft, product, operand, {columns[1], columns[2]}, {terms[1]}, around_panels)
                   : stage_operand(draft, product, operand, {rows[2]}, {terms[1]}, around_strip);
    });
    draft.call("pad_tiles", {join(mapped(tiles, &OperandTile::name))});
    for (std::size_t i = 0; i < tiles.size(); ++i) {
        const Operand& operand = product.operands[i];
        if (operand.is_matrix() && operand.is_of_columns)
            lay_out_in_panels(draft, operand, tiles[i], tiling.across);
        else if (operand.term_axis > operand.side_axis)
            draft.call("split_iname", {tiles[i].term_loop, tiling.across, named("inner_tag", "vec")});
    }
}

}  // namespace

void offer_cache_tiles(const Parallelism& launch, Mappings& offers) {
    constexpr double most_rows = 132;
    constexpr double most_columns = 128;
    constexpr std::int64_t bytes_of_terms = 1024;
    const Analysis& analysis = launch.analysis();
    const std::int64_t vector_bytes = analysis.calls().target.vector_bytes();
    for (const Contraction& product : contractions_in(launch)) {
        const std::int64_t lanes = std::max<std::int64_t>(1, vector_bytes / product.cell_bytes);
        const auto panels = std::ranges::count(product.operands, true, &Operand::is_of_columns);
        // With AVX-512 come 32 registers.
        CacheTiling tiling{
            .down = ceil_divide(vector_bytes == 64 ? 12 : 6, std::ssize(product.updates)),
            .across = 2 * lanes,
            .depth = bytes_of_terms / product.cell_bytes / power_of_two_above(static_cast<double>(panels))};
        tiling.strips = steps_in_block(launch.trips(product.rows), tiling.down, most_rows);
        tiling.panels = steps_in_block(launch.trips(product.columns), tiling.across, most_columns);
        const auto rows = static_cast<double>(tiling.strips * tiling.down);
        const auto columns = static_cast<double>(tiling.panels * tiling.across);
        double blocks =
            std::ceil(launch.trips(product.rows) / rows) * std::ceil(launch.trips(product.columns) / columns);
        for (const auto& loop : product.batches) blocks *= launch.trips(loop);
        double terms = launch.trips(product.terms);
        for (const auto& loop : product.outer_terms) terms *= launch.trips(loop);
        const double stores = product.stores_along_columns ? cpu::access_time : cpu::scattered_access_time;
        const double block_time =
            rows * columns * (stores + terms * cpu::arithmetic_time / static_cast<double>(lanes)) +
            (rows + columns) * terms * cpu::access_time / 2;
        const auto write = [host = launch.host(), product, tiling](const Site& site) {
            write_cache_tiles(site, site.renamed(host), renamed(product, site), tiling);
        };
        offers.push_back({.family = "tiles",
                          .write = write,
                          .microseconds = cpu::fork_time + std::ceil(blocks / cpu::cores) * block_time});
    }
}

}  // namespace polyc::autoschedule
