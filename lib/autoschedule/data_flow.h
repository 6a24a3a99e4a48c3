#pragma once

// What can be guessed of subscripts and bounds that come from data.

#include "ir/accesses.h"
#include "ir/index_math.h"

namespace polyc::autoschedule {

/// The loops from one iteration of which to the next a value may change, also through the scalars that it reads.
NameSet loops_behind(const ir::Kernel& kernel, const Expr& value);

/// The loops with which both ends of the range of `iname` move, as a row's do in a sparse matrix. Of the other loops,
/// only those that are `kept` count by their own values, and the rest by the data that they read.
NameSet loops_moving_range(const ir::Kernel& kernel, const Instruction& member, const std::string& iname,
                           const NameSet& kept = {});

/// A loop whose length data decide.
struct RaggedLoop {
    /// The loops with which its first value changes, as a row's does in a sparse matrix.
    NameSet starts_with;
    double trips = 0;
    /// Whether `trips` follows from an array's shape, and is no mere guess.
    bool walks_array = false;
};

/// It takes the loop to cover the arrays that it walks, alone or together with the loops that move its start.
RaggedLoop guess_ragged_loop(const ir::Kernel& kernel, const ir::AccessesByVariable& accesses,
                             const Instruction& member, const std::string& iname, const ir::Values& sizes,
                             const std::map<std::string, double>& outer_trips);

}  // namespace polyc::autoschedule
