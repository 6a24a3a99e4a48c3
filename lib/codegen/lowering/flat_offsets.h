#pragma once

#include "ir/kernel.h"

namespace polyc::codegen {

/// The offset of a cell whose subscripts are the digits of one index, as `join_inames` leaves them: that of
/// `a[f // 33, f % 33]` is `f`, if rows have 33 cells. Null unless it has such digits, and all of them cancel.
ir::Expr joined_offset(const ir::Variable& array, const std::vector<ir::Expr>& indices);

}  // namespace polyc::codegen
