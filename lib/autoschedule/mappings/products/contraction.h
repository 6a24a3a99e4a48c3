#pragma once

// A contraction reduces terms that are made of one array's row and another's column, as a matrix product does. Tiles of
// those serve a whole rectangle of results, on a GPU and on a CPU.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

/// A read in the terms. It varies with the rows or the columns, or with the terms, or with one of the two and the
/// terms.
struct Operand {
    Expr cell;
    std::int64_t cell_bytes = 0;
    bool is_of_columns = false;
    // The subscripts that follow those loops.
    std::optional<std::size_t> side_axis;
    std::optional<std::size_t> term_axis;

    bool is_matrix() const { return side_axis && term_axis; }
};

struct Contraction {
    std::string columns;
    std::string rows;
    std::string terms;
    /// The other independent loops, longest first.
    Inames batches;
    /// The other loops that it reduces over.
    Inames outer_terms;
    /// Places in the analysis. Each has all of these loops.
    std::vector<std::size_t> updates;
    std::vector<Operand> operands;
    /// Of the widest operand, and at least 4.
    std::int64_t cell_bytes = 4;
    // Of a term, those that vary with one side alone, as in `alpha * a[i, k]`.
    double row_operations = 0;
    double column_operations = 0;
    bool stores_along_columns = true;
    /// Whether rows or columns differ in their terms, as under a triangle.
    bool has_ragged_terms = false;
    /// Whether the rows differ in their columns.
    bool has_ragged_results = false;
};

/// One for each choice of rows and columns that fits.
std::vector<Contraction> contractions_in(const Parallelism& launch);
Contraction renamed(Contraction contraction, const Site& site);

/// Calls `split_sum`, and gives the batch of products that this leaves.
Contraction in_chunks(Draft& draft, Contraction contraction, std::int64_t chunk);

/// Lets the sums share their loops, with `terms` innermost. Call it before any split.
void share_terms(Draft& draft, const Contraction& contraction);

/// An operand's copy, and its loops. Those that it lacks are empty.
struct OperandTile {
    std::string name;
    std::string side_loop;
    std::string term_loop;
};

/// Copies to local memory what the loops `side` and `terms` read of it. The copy is in the loops `outer`.
OperandTile stage_operand(Draft& draft, const Contraction& contraction, const Operand& operand, const Inames& side,
                          const Inames& terms, const Inames& outer);

}  // namespace polyc::autoschedule
