#pragma once

// Every reduction as a function of two tuples, whether it is built in or the user's.

#include "ir/kernel.h"

namespace polyc::ir {

/// `results` are in terms of the rule parameters of `name`. The combiner gets one more component, which says whether a
/// tuple holds any value. So the user's function never meets the identity, and need not be neutral or finite there.
std::shared_ptr<const Combiner> make_combiner(const std::string& name, std::vector<Expr> identity,
                                              const std::vector<Expr>& results, bool is_commutative);

/// Whether the updates of an instruction's reduction may run in any order.
inline bool is_commutative(const Instruction& instruction) {
    return !instruction.step().combiner || instruction.step().combiner->is_commutative;
}

/// The reduction of what `left` holds and then what `right` holds, without types.
std::vector<Expr> combined(const Instruction& instruction, const std::vector<Expr>& left,
                           const std::vector<Expr>& right);

}  // namespace polyc::ir
