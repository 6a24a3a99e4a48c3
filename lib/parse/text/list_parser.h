#pragma once

// Names and lists of them, and the limit on the length of any list in a file.

#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// `things` says what was counted, for the error.
void require_at_most(std::size_t count, std::size_t limit, const Location& where, std::string_view things);

/// `what` describes the name, for the error.
Name take_name(TokenStream& tokens, std::string_view what);
/// `a, b, c`
std::vector<Name> take_names(TokenStream& tokens, std::string_view what);
/// `[a, b, c]`, or `[]`.
std::vector<Name> take_bracketed_names(TokenStream& tokens, std::string_view what);

}  // namespace polyc::parse
