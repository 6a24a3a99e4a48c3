#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// The largest power of two up to 16 that divides, in bytes, an array's address, its strides but the last, and `index`
/// along its last axis. It is a cell's size if that axis has a stride of its own.
std::int64_t row_alignment(const ir::Variable& array, const ir::Expr& index, const Scope& scope);

/// Whether the target's copy engine can move boxes of an array that start at `corner`.
bool can_copy_boxes(const ir::Variable& array, const std::vector<ir::Expr>& corner, const Scope& scope);

/// Gives the function a parameter that describes such boxes, and returns it. `box` has a length for each axis.
ir::Expr add_tensor_map(const ir::Variable& array, std::vector<std::int64_t> box, bool is_swizzled,
                        FunctionState& state);

/// As the copy engine lists it, from the last axis to the first.
ir::Expr box_corner(std::vector<ir::Expr> corner, const Scope& scope);

}  // namespace polyc::codegen
