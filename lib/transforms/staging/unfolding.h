#pragma once

// A reduction is three instructions, but to compute it somewhere else it has to be an expression again. An *unfolded*
// reduction is a Reduce that is named after its accumulator, with the arguments (inames, their constraints, value).

#include "ir/kernel.h"

namespace polyc::transforms {

/// The condition under which the argument at `position` is evaluated if `expr` has `args`, or null.
ir::Expr condition_for(const ir::Expr& expr, const std::vector<ir::Expr>& args, std::size_t position);

/// Unfolds the reductions whose results `expr` reads, in an instruction that evaluates it over `domain`. Those that
/// cannot run elsewhere, such as one whose length is data, stay as reads of their accumulators.
ir::Expr unfolded(const ir::Kernel& kernel, const ir::Expr& expr, const Set& domain);

/// Whether they compute the same, whichever accumulators they came from.
bool same_unfolded(const ir::Kernel& kernel, const ir::Expr& a, const ir::Expr& b);

/// Makes instructions of the unfolded reductions in an instruction, and puts them just before it.
void fold_reductions(ir::Kernel& kernel, std::size_t instruction);

/// Removes those of `accumulators` that nothing reads any more, and then the reductions that only they read.
void remove_unread_reductions(ir::Kernel& kernel, NameSet accumulators);

}  // namespace polyc::transforms
