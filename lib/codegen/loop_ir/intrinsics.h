#pragma once

// The functions that only generated code calls. One row of the table says all that the compiler knows of each.

#include "ir/expr.h"

namespace polyc::codegen {

enum class Intrinsic {
    Shuffle,      ///< (value, lane, width, block size): the value in a lane of an aligned part of a warp.
    WarpProduct,  ///< (a0, a1, b, four sums): the warp adds a 16 x 4 by 4 x 8 product to its sums.
};

struct IntrinsicFacts {
    Intrinsic id;
    std::string_view name;  ///< It starts with '#', so users cannot spell it.
    /// Its CUDA, in which {N} is the operand at position N.
    std::string_view cuda;
};

ir::Expr intrinsic(Intrinsic id, std::vector<ir::Expr> operands, std::optional<Type> type = std::nullopt);
/// Null unless it is a call of one.
const IntrinsicFacts* as_intrinsic(const ir::Expr& expr);

}  // namespace polyc::codegen
