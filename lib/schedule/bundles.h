#pragma once

// A stencil reads one array many times, at subscripts that differ by constants. A question about "any of those reads"
// is one question about a bundle: a read with further variables, whose values pick the member.

#include "ir/accesses.h"

namespace polyc::schedule {

/// The same pairs of an iteration and a cell, in fewer accesses: evenly spaced reads of one instruction, under the same
/// conditions, become one. Writes stay as they are, and so does the order of instructions.
std::vector<ir::Access> bundled(const std::vector<ir::Access>& accesses);
ir::AccessesByVariable bundled(const ir::AccessesByVariable& accesses);

/// Whether a name, with or without an instance's suffix, picks a member of a bundle.
bool picks_member(const std::string& name);

}  // namespace polyc::schedule
