#pragma once

// The lines that declare something, and run nothing. Each parser starts after the keyword of its line.

#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// `{ [i, j] : 0 <= i, j < n }`
DomainSyntax parse_domain(TokenStream& tokens);
AssumptionSyntax parse_assumption(TokenStream& tokens);

/// An `arg`, `temp` or `const` line. Gives one for each of its names.
std::vector<Declaration> parse_variables(TokenStream& tokens, ir::Variable::Role role);
Declaration parse_size(TokenStream& tokens);
TypeConstraint parse_type_constraint(TokenStream& tokens);

/// `NAME(PARAMETER, ...) := BODY`, which has no keyword.
RuleSyntax parse_rule(TokenStream& tokens);
ReductionSyntax parse_reduction(TokenStream& tokens);
FunctionSyntax parse_function(TokenStream& tokens);

}  // namespace polyc::parse
