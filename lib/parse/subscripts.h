#pragma once

// The ways to name cells other than by one subscript for each axis: by position, or by range.

#include "parse/syntax.h"

namespace polyc::parse {

/// Of a cell, counting in C order. The first extent plays no part.
ir::Expr position_of(const std::vector<ir::Expr>& subscripts, const std::vector<ir::Expr>& shape);
/// The inverse. A position past the end gives a first subscript that is.
std::vector<ir::Expr> subscripts_at(const ir::Expr& position, const std::vector<ir::Expr>& shape);

/// `start:stop:step` on the axis number `axis`, as `start + step * COUNTER`. The counter is a Slice that has `axis` as
/// its integer, and its length as its argument if that is known. `extent` is null if it is still to be inferred.
ir::Expr counted_range(const ir::Expr& range, std::size_t axis, const ir::Expr& extent);

}  // namespace polyc::parse
