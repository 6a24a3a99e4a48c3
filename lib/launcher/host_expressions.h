#pragma once

#include "ir/expr.h"

namespace polyc::launcher {

/// An index or a condition on indices, as C++ on the `Int` of host_library.cpp. `spell` names each Variable.
std::string host_expression(const ir::Expr& expr, const std::function<std::string(const std::string&)>& spell);

/// As a C++ literal, with its quotes.
std::string string_literal(std::string_view text);

/// How a C or C++ host spells it.
std::string_view host_type(Type type);
/// Of those that are structs, so that pointers to them need no header.
std::string host_type_declarations();

}  // namespace polyc::launcher
