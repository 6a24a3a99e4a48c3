#pragma once

// The loop along which a scan runs, after splits have made parts of it.

#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {

template <class Item>
std::vector<Item> joined(std::initializer_list<std::vector<Item>> lists) {
    std::vector<Item> all;
    for (const auto& list : lists) append(all, list);
    return all;
}

inline Inames without(Inames inames, const Inames& dropped) {
    std::erase_if(inames, [&](const std::string& iname) { return contains(dropped, iname); });
    return inames;
}

struct Sweep {
    std::string name;
    Inames parts;  ///< Outermost first.
    /// The `vec` or `ilp` part, if the scan goes through it downward. It still loads and stores upward.
    std::string backward_lane;

    bool is_called(const std::string& iname) const { return name == iname || contains(parts, iname); }
    /// Some of its parts, as a time in the scan.
    std::vector<ir::Expr> turn_of(const Inames& some) const;
    /// Where the primed iteration of a domain comes before the other.
    Set earlier_in(const Set& domain) const;
};

/// Innermost first.
std::vector<Sweep> sweeps_around(const ir::Kernel& kernel, const Instruction& instruction);
/// Its `vec` or `ilp` parts.
Inames lanes_of(const ir::Kernel& kernel, const Sweep& sweep);

/// Why its tags allow no scan. Empty if they do.
std::string layout_obstacle(const ir::Kernel& kernel, const Sweep& sweep);

/// Lets the stamp range over all the iterations of `parts` in the instruction's domain. `key` names those iterations.
void stand_for_all_iterations(Instruction& instruction, const Inames& parts, const std::string& key);

/// Makes the loop run from its end to its start, for all of its instructions.
void reverse(ir::Kernel& kernel, Sweep& sweep);
/// A variable by which one iteration may depend on another. Empty if there is none.
std::string variable_carried_by(const ir::Kernel& kernel, const Sweep& sweep);

/// Whether `realize_reduction` would make a scan of a reduction along a loop around it that is not split yet.
bool is_scan_along(const ir::Kernel& kernel, const std::string& accumulator, const std::string& iname);

}  // namespace polyc::transforms
