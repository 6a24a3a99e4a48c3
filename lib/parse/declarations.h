#pragma once

// The extents and the values that declarations give.

#include "parse/syntax.h"

namespace polyc::parse {

/// Such as "1 cell" or "2 cells".
std::string count_of(std::size_t count, std::string_view noun);

/// `inf` or `nan`, and null for any other name.
ir::Expr named_constant(const ir::Expr& name);

/// Refuses what is not arithmetic on parameters.
ir::Expr resolve_size(const ir::Expr& extent);
/// The same, and a constant that is negative.
ir::Expr resolve_extent(const ir::Expr& extent);

/// Gives a table its values, from a flat or a nested list.
void fill_table(ir::Variable& table, const ir::Expr& values);

/// Adds the statement that gives a temporary its first values: one for all cells, or a list. Its names are resolved.
void add_initializer(KernelSyntax& syntax, ir::Kernel& kernel, const std::string& name, const ir::Expr& values);

}  // namespace polyc::parse
