#pragma once

// The arrays that a call passes.

#include "parse/kernel_calls/call_site.h"

namespace polyc::parse {

/// A part of one of the caller's variables, as an array of the callee's.
struct View {
    Expr cell;
    std::vector<std::string> inames;  ///< One for each axis.
    std::vector<Expr> firsts;
    std::vector<Expr> lengths;  ///< Null where the array's shape is to be inferred.
    /// If the callee has another number of axes, its extents. Cells then match up in C order.
    std::vector<Expr> other_shape;

    /// At these subscripts of its own.
    Expr cell_at(const std::vector<Expr>& subscripts, const std::function<Expr(const Expr&)>& as_value) const;
};

/// By the callee's names.
using Views = std::map<std::string, View>;

/// Of what is `given` for an array: a slice, a cell with ranges among its subscripts, or one cell.
View view_of(const CallSite& site, const ir::Variable& parameter, const Expr& given);

/// The length of the first axis whose extent in the callee is just `size`. Refuses the call if there is none.
Expr size_from_shapes(const CallSite& site, const Views& views, const ir::Variable& size);

/// Refuses a view that is too short for the array, or that has other axes and not as many cells. `sizes` are all the
/// callee's integers as they were passed, by name, and `indices` the same as sets speak of them, by placeholder.
void match_shape(const CallSite& site, const ir::Variable& parameter, View& view, const ir::Substitution& sizes,
                 const ir::Substitution& indices);

/// The view of what is `given` for an array that is also `written`. The two sides of a call may spell the same cells
/// differently, but any other cells are refused.
View view_of_same_cells(const CallSite& site, const ir::Variable& parameter, const Expr& given, const View& written);

}  // namespace polyc::parse
