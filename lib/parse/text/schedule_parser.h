#pragma once

#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::parse {

/// From `schedule` through its `end`. Gives one for each kernel that it names.
std::vector<ScheduleSyntax> parse_schedules(TokenStream& tokens);

}  // namespace polyc::parse
