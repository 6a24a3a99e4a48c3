#pragma once

// A product with few results and many terms fills few multiprocessors. So chunks of its terms become a batch of
// products, which leave their results in the workspace, and a second launch adds those up.

#include "autoschedule/mappings/mapping.h"

namespace polyc::autoschedule {

struct SumLoops {
    std::string rows;
    std::string columns;
    std::string terms;
};

/// How many terms a chunk needs so that `blocks` for each fill the GPU: a multiple of `depth`, or 0 if the launch is
/// not one such sum, or is better left whole.
std::int64_t terms_in_chunk(const Parallelism& launch, const SumLoops& loops, double blocks, std::int64_t depth);
/// Of the second launch.
Load load_of_adding_chunks(const Parallelism& launch, const SumLoops& loops, std::int64_t chunk);

/// Maps the second launch. Returns the loops of the first, and its loop over the chunks.
std::pair<SumLoops, std::string> split_sum(Draft& draft, const SumLoops& loops, std::int64_t chunk);

}  // namespace polyc::autoschedule
