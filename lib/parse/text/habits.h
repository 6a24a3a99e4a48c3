#pragma once

#include "parse/text/lexer.h"

namespace polyc::parse {

/// If the unexpected next token looks like a habit from C or Python, says how a .knl file spells that. Else empty.
std::string_view advice_on_habit(const TokenStream& tokens);

}  // namespace polyc::parse
