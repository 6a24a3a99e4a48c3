#pragma once

// Between expressions and sets. An expression is affine if its leaves are Variables and integers, and its products,
// quotients and remainders have a constant side. It may use `minimum`, `maximum`, `abs` and conditionals.

#include "domain/set.h"
#include "ir/expr.h"

namespace polyc::ir {

/// Nothing if it is not affine or has several cases.
std::optional<Affine> to_affine(const Expr& value);
bool is_affine(const Expr& value);
bool is_affine_condition(const Expr& condition);
/// Where a condition holds; nothing if it is not affine.
std::optional<Set> to_set(const Expr& condition);
/// As `to_set`, with isl's exact `/`, and a refusal that points at what is not affine.
Set constraints_to_set(const Expr& condition);
/// Where a condition may have the value `outcome`: what is not affine could go either way.
Set may_be(const Expr& condition, bool outcome);

Expr to_expr(const Affine& value);
Expr to_expr(const Set& set);
/// As a person would write it, and as `to_set` reads it.
std::string to_string(const Set& set);

/// The ends of `name` in a set, both included, as expressions in its other names. They may be loose where the set
/// has holes or several pieces. Either is null if there is no such end.
struct Bounds {
    Expr low;
    Expr high;
};
Bounds bounds_of(const Set& set, const std::string& name);

}  // namespace polyc::ir
