#pragma once

// Index arithmetic at run time. Data can bound a loop anywhere in a 64-bit type, so exact values take 128 bits.

#include "ir/expr.h"

namespace polyc::ir {

using Exact = __int128_t;

/// Whether the root of a typed expression is index arithmetic that gives a number, and is no literal.
bool is_index_arithmetic(const Expr& typed);
/// Whether it is an iname as a value. That value must fit its type, unless it is at once converted to another.
bool is_iname_value(const Expr& typed, Type iname_type);

/// Rounds down. `b` must not be 0.
Exact exact_quotient(Exact a, Exact b);

/// Why a call is refused in which an iname is used as a value that its type cannot hold.
std::string iname_overflow_message(const std::string& iname, Type type);

}  // namespace polyc::ir
