#pragma once

#include "ir/index_math.h"
#include "ir/kernel.h"

namespace polyc::driver {

/// Below this, 32-bit index arithmetic has room for a tile's overhang and for rounding up.
constexpr std::int64_t narrow_limit = std::int64_t{1} << 30;

/// The condition that a count is below that limit.
ir::Expr is_narrow(const ir::Expr& count);
/// For a count that is not negative and a positive divisor. No part of it overflows.
ir::Expr quotient_rounded_up(const ir::Expr& count, const ir::Expr& divisor);

/// The sizes at which 32 bits are enough for a kernel's indices. Its formulas count a size that is not given as 1, and
/// a condition fails if its arithmetic overflows.
struct IndexWidth {
    IndexWidth() = default;
    explicit IndexWidth(const ir::Kernel& kernel);

    /// For each Variable of the conditions: its largest absolute value, and at least 1, in terms of the sizes.
    std::map<std::string, ir::Expr> magnitudes;
    /// That each iname fits in i32.
    std::vector<ir::Expr> narrow_inames;
    /// That each parameter, iname, array size, subscript and affine condition is narrow, and so are its parts.
    std::vector<ir::Expr> narrow_indices;

    struct Needs {
        bool wide_inames = false;
        bool wide_indices = false;
    };
    Needs needs(const ir::Values& sizes) const;
};

/// That of a scheduled kernel, if the schedule made inames that may be larger than the kernel's own.
std::optional<IndexWidth> width_after_schedule(const ir::Kernel& scheduled);

}  // namespace polyc::driver
