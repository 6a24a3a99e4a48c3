#pragma once

// What the families have in common in which several blocks share a reduction.

#include "autoschedule/mappings/threads.h"

namespace polyc::autoschedule {

std::ptrdiff_t count_reductions(const Parallelism& launch);
bool has_clusters(const Analysis& analysis);
/// How many threads a card holds at once.
double threads_of(const Card& card);
/// Of the arrays that some instructions read, or of those that they write, each once.
double bytes_of(const Analysis& analysis, Span span, bool is_written);

/// Whether only scalars and reductions pass between the iterations of some loops, of which no instruction has two.
bool blocks_can_share(const Parallelism& launch, const Inames& grid, const Inames& loops);
/// Whether the reductions over `shared` are in no loop that a launch could not end in.
bool can_end_launch_within(const Parallelism& launch, const Inames& grid, const Inames& shared);

/// The same work in `factor` times as many blocks.
Load in_blocks(Load load, double factor);
/// With the time that a cluster's blocks wait for each other.
Load with_exchanges(Load load, const Parallelism& launch);
/// Of a launch that combines parts, which are still in the L2 cache.
Load merging(double blocks, std::int64_t threads, double bytes = 0);

Expr cluster_knob(const Site& site, std::int64_t blocks);
/// Puts loops on g.1 and g.2.
void place_beside_blocks(const Site& site, const Inames& grid);

/// Makes the reductions of some statements, which are over blocks along g.0, leave their parts in memory, and maps the
/// launch that combines them. `columns` are the statements' own loops. The parts become the statement `id`, whose
/// copies of those loops are returned.
Inames combine_columns(Draft& draft, const Inames& statements, const Inames& columns, const std::string& id);
/// Of that launch.
Load combining_columns(double columns, double parts_bytes);

}  // namespace polyc::autoschedule
