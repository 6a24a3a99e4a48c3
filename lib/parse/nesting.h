#pragma once

// The order in which the loops of the unscheduled kernel nest.

#include "parse/domain_tree.h"

namespace polyc::parse {

/// What an instruction asks of the loops around it.
struct LoopUser {
    NameSet inames;
    /// Those of them that `for` blocks open, outermost first.
    std::vector<std::string> blocks;
    /// For each scalar that it reads, the loops in which that gets a fresh value.
    std::set<NameSet> scalar_loops;
};

/// Each instruction's inames, outermost first. `for` blocks nest as they are written. Another iname goes outside a
/// loop if it has all of that loop's instructions and more, or if a scalar is set in it and read in both. The rest
/// follow the order of the `for` blocks elsewhere, and then that of the domains.
std::vector<std::vector<std::string>> nest_loops(const std::vector<LoopUser>& users, const DomainTree& domains);

}  // namespace polyc::parse
