#pragma once

// Sums of products over one long loop and a small window of others, as in a convolution, on the tensor cores.

#include "autoschedule/mapping.h"

namespace polyc::autoschedule {

/// Takes forever unless the instructions are such a sum and its neighbours, in the `independent` loops. The grid has
/// the loops of the rows, the columns and the warps, and perhaps one more. The team has the long loop, and then the
/// window.
Mapping as_window_product(const Analysis& analysis, Span span, const Inames& host, const Inames& independent);

/// `update` is the sum's, with the loops that the mapping names.
void write_window_product(Draft& draft, const Instruction& update, const Mapping& mapping);

}  // namespace polyc::autoschedule
