#pragma once

// Unrolled loops, whose ends are constants.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// A loop from `first` to `last`, both included.
struct FixedLoop {
    std::string iname;
    std::int64_t first;
    std::int64_t last;

    std::int64_t length() const { return last - first + 1; }
};
/// Outermost first.
using FixedLoops = std::vector<FixedLoop>;

inline Scope inside(Scope scope, const FixedLoops& loops) {
    for (const auto& loop : loops)
        scope = scope.inside(loop.iname, ir::integer(loop.first), ir::integer(loop.last), true);
    return scope;
}

/// Only to know the loops' ranges, and not to make code in them.
inline Scope knowing(Scope scope, const FixedLoops& loops) {
    for (const auto& loop : loops)
        scope = scope.inside(loop.iname, ir::integer(loop.first), ir::integer(loop.last), false);
    return scope;
}

/// Where a condition holds all through some loops.
Set where_throughout(const Set& condition, const FixedLoops& loops);
/// The same for all threads of an instruction whose inames start at constants.
Set where_throughout(const Set& condition, std::size_t index, FixedLoops loops, const FunctionState& state);

/// The affine conditions in an instruction's value, which mostly fail only on the edge of the domain.
Set guards_in(const ir::Instruction& instruction);

/// Code for where `interior` holds, which then needs fewer guards, and other code for its edge.
inline Block apart_where(const Set& interior, const Scope& scope, const std::function<Block(const Scope&)>& lower) {
    if (interior.is_plainly_true() || scope.is_certain(interior) || !scope.is_possible(interior)) return lower(scope);
    Block unguarded = lower(scope.where(interior));
    return branch(scope.test(interior), std::move(unguarded), lower(scope));
}

inline Block unrolled(const FixedLoops& loops, Block body) {
    for (auto loop = loops.rbegin(); loop != loops.rend() && !body.empty(); ++loop)
        body = {{For{loop->iname, ir::integer(loop->first), ir::integer(loop->last + 1), true, std::move(body)}}};
    return body;
}

}  // namespace polyc::codegen
