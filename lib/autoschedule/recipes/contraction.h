#pragma once

// Reductions in which one operand is the same for a whole row of results, and another for a whole column.

#include "autoschedule/mapping.h"

namespace polyc::autoschedule {

/// Takes forever unless the instructions are such a reduction and its neighbours, in the `independent` loops.
Mapping as_contraction(const Analysis& analysis, Span span, const Inames& host, const Inames& independent);

/// `update` is the reduction's, with the loops that the mapping names.
void write_contraction(Draft& draft, const ir::Instruction& update, const Mapping& mapping);

}  // namespace polyc::autoschedule
