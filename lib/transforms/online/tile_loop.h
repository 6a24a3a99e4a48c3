#pragma once

// The loop in which a maximum and the sums of its exponentials go through their values together.
//
//     peak_so_far = -inf, and each sum starts
//     for j_outer
//         peak_score[j_inner] = x where the domain has a value, and else -inf
//         peak_before = peak_so_far
//         peak_so_far = maximum(peak_before, max(j_inner, peak_score[j_inner]))
//         peak_base = 0 if peak_so_far == -inf else peak_so_far
//         peak_rescale = 1 if peak_before == -inf else exp(peak_before - peak_base)
//         peak_weight[j_inner] = exp(peak_score[j_inner] - peak_base)
//         sum = sum * peak_rescale, and then the tile's terms are added
//
// With spans, all that is inside a loop `j_span`, and leaves each span's results in global memory.

#include "transforms/online/weighted_terms.h"
#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {

/// Stands for the iname of each reduction, so that their terms can be compared.
inline const std::string any_term = "#term";

struct OnlineMaximum {
    std::string variable;
    ir::Instruction start, update, finish;
    std::string iname;
    ir::Expr compared;  ///< In `any_term`, as `terms` is.
    Set terms;
};

struct OnlineSum {
    ir::Instruction start;
    Inames columns;  ///< The loops inside the maximum's in which it has a value of its own.
    Set domain;      ///< Over the maximum's loops and those.
    WeightedTerm term;
};

class TileLoop {
  public:
    /// A `span` of 0 is as long as the row.
    TileLoop(ir::Kernel& kernel, OnlineMaximum maximum, std::int64_t tile, std::int64_t span, Location at);

    const ir::Expr& so_far() const { return so_far_; }
    /// Returns the accumulator, which is the sum's own unless there are spans.
    ir::Expr add_sum(const OnlineSum& sum, const TermFacts& facts);

    /// The spans that have values, numbered by `iname`.
    Set spans(const std::string& iname) const;
    /// Stores what each span ends with, and returns the cell for the span `any_term`.
    ir::Expr store_maximum();
    ir::Expr store_sum(const OnlineSum& sum, const ir::Expr& accumulator);

    /// Puts it into the kernel, before the maximum's start. Returns the ids of its instructions.
    std::vector<std::string> insert();

  private:
    struct Weight {
        ir::Expr formula;
        ir::Expr tile;
        ir::Expr rescale;
    };
    enum class Phase { Before, Tiles, After };

    std::string add_iname(const std::string& part, std::optional<std::int64_t> length);
    ir::Expr add_cell(const std::string& name, Role role, const std::string& model, const Inames& loops,
                      const Inames& subscripts = {});
    Affine position_in_row(const std::string& inner) const;
    ir::Expr in_tile(const ir::Expr& expr, const std::string& inner) const;
    Set cells(const std::string& inner) const;
    ir::Instruction made(Phase phase, const std::string& id, const ir::Expr& target, const ir::Expr& value,
                         const Inames& loops, const Set& domain);
    void chain(ir::Instruction one);
    void assign(const ir::Expr& target, const ir::Expr& value, double idle_value = 0);
    void take_maximum();
    std::string statement_of(const OnlineSum& sum) const;
    const Weight& weight_for(const ir::Expr& formula, const TermFacts& facts);
    ir::Expr from_tiles(const ir::Expr& part, const Weight& weight, const std::string& inner) const;
    ir::Expr store(const ir::Expr& cell, const Inames& columns, const Set& domain, const std::string& after);
    void copy_bounds(std::vector<ir::Instruction>& instructions);

    ir::Kernel& kernel_;
    OnlineMaximum maximum_;
    std::int64_t tile_length_;
    std::int64_t span_length_;
    Location at_;

    Inames rows_;  ///< The loops around the tiles' loop.
    std::string span_, outer_, inner_;
    std::string term_;  ///< As `inner_`, for the sums that have columns.
    Set row_domain_, tiles_, whole_tiles_;
    ir::Expr has_value_;  ///< Whether the domain has the cell of a tile.
    ir::Expr so_far_, score_, before_, base_;
    std::vector<Weight> weights_;

    // In the order in which they run. The sums with columns end a tile, since those are the products.
    std::vector<ir::Instruction> starts_, of_rows_, of_columns_, ends_;
    std::int64_t position_ = 0;
};

}  // namespace polyc::transforms
