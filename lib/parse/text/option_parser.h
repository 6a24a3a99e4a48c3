#pragma once

#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// Reads `{id=..., dep=...}`, and adds it to `inherited`, the options of the `with` blocks around it.
Options parse_options(TokenStream& tokens, Options inherited);

}  // namespace polyc::parse
