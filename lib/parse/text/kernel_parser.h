#pragma once

// The lines of a kernel: its blocks and its instructions, with its declarations among them.

#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// From `kernel` through its `end`.
KernelSyntax parse_kernel(TokenStream& tokens);

}  // namespace polyc::parse
