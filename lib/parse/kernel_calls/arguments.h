#pragma once

// Which of the expressions in a call goes with which of the callee's arguments.

#include "parse/kernel_calls/call_site.h"

namespace polyc::parse {

/// By the callee's names.
struct GivenArguments {
    std::map<std::string, Expr> values;
    std::map<std::string, Expr> repeated;  ///< On the right side, and in other words than on the left.
};

/// The targets are what the callee writes, and the arguments the rest of what it has, with what it also reads.
GivenArguments match_arguments(const CallSite& site);

}  // namespace polyc::parse
