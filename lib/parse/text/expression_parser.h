#pragma once

// Both parsers give every name as a Variable, and every `f(...)` as a Call.

#include "ir/expr.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// Python's expression syntax, with its literals and keyword arguments.
ir::Expr parse_expression(TokenStream& tokens);
/// A name with its subscripts or arguments.
ir::Expr parse_primary(TokenStream& tokens);

/// isl's constraint syntax: `0 <= i, j < 2n and (exists q : i = 3q) and j mod 2 = 0`.
ir::Expr parse_constraints(TokenStream& tokens);

/// The same, or a set of parameters: `[n] -> { : n > 0 }`.
ir::Expr parse_assumed(TokenStream& tokens);

/// Parses all of a string that was an argument of a call. A refusal then has no place of its own.
ir::Expr parse_string(const std::string& text, ir::Expr (*parser)(TokenStream&));

}  // namespace polyc::parse
