#pragma once

// Changes to a kernel that map nothing themselves, but may open it to better mappings. The search composes them.

#include "autoschedule/analysis.h"

namespace polyc::autoschedule {

struct Rewrite {
    /// False, or a refusal, if it turns out not to apply. The part's instructions must stay neighbours, and those
    /// before them must stay as they are.
    std::function<bool(Draft&)> apply;
    /// The least that the part could take afterwards, in microseconds. Trying a rewrite costs time too.
    double at_best = 0;
    /// It leaves so many instructions that trying others after it would take too long.
    bool is_last = false;
};

using Rewrites = std::vector<Rewrite>;

/// Over threads that each read their own cells.
constexpr double most_gain_of_tiles = 32;

// Each looks at the part that an analysis spans, and should see quickly if it has nothing to offer. The analysis
// outlives the offers.

/// Takes reductions out of the loops in which their results stay the same.
void offer_invariants(const Analysis& part, Rewrites& offers);
/// Skews a nest that has no parallel loop as it is written.
void offer_waves(const Analysis& part, Rewrites& offers);
/// Parts an update in place from the cells that all of its iterations read.
void offer_pivots(const Analysis& part, Rewrites& offers);
/// Gives each iteration its own copy of a scratch array.
void offer_scratch_copies(const Analysis& part, Rewrites& offers);
/// Makes a sum of the updates of a matrix's cell.
void offer_sums(const Analysis& part, Rewrites& offers);
/// Frees products of their conditions, conversions and scales.
void offer_plain_products(const Analysis& part, Rewrites& offers);
/// Lets a loop read a copy of what it overwrites.
void offer_copies(const Analysis& part, Rewrites& offers);
/// Parts a loop's parallel instructions from its recurrences.
void offer_fissions(const Analysis& part, Rewrites& offers);
/// Splits the loops that data bound into rounds whose length is known at the launch.
void offer_rounds(const Analysis& part, Rewrites& offers);
/// Lets loops that one scalar bounds be in different launches.
void offer_own_bounds(const Analysis& part, Rewrites& offers);
/// Proves that the iterations of a nest write different cells of a packed triangle.
void offer_packed_rows(const Analysis& part, Rewrites& offers);

// The two halves of `offer_plain_products`. Each calls its transform only if that has something to do.
void expose_any_products(Draft& draft, Span span);
void speculate_any_sums(Draft& draft, Span span);

/// The loops around a reduction on which the terms of this Update do not depend.
Inames loops_with_same_terms(const ir::Kernel& kernel, std::size_t index);

/// Replaces each loop over every d-th value by one that counts those values, so that no thread gets one in between.
/// Where that takes a second loop to find the value, that one runs once at most, and is tagged `for`.
void close_gaps(Draft& draft);

}  // namespace polyc::autoschedule
