#pragma once

#include "ir/index_math.h"
#include "ir/kernel.h"

namespace polyc::driver {

/// Below this, 32-bit index arithmetic has room for a tile's overhang and for rounding up.
constexpr double narrow_limit = 0x1p30;

/// Bounds the integers that a kernel's index arithmetic reaches at given sizes.
class IndexWidth {
  public:
    explicit IndexWidth(const ir::Kernel& kernel);

    struct Reach {
        double inames = 0;
        /// Of every parameter, iname, array size, subscript and affine condition, and of their parts.
        double arithmetic = 0;
    };
    /// A size that is not given counts as 1.
    Reach reach(const ir::Values& sizes) const;

    /// The same, for a host that works it out by itself.
    struct Formulas {
        /// The largest absolute value of each, in terms of the sizes.
        std::map<std::string, ir::Expr> inames;
        /// The largest of these is at least `Reach::arithmetic`. A Variable stands for its largest absolute value, or
        /// for 1 if that is more or is not known.
        std::vector<ir::Expr> arithmetic;
    };
    Formulas formulas() const;

  private:
    std::vector<std::pair<std::string, ir::Expr>> iname_ends_;
    std::vector<ir::Expr> indices_;
};

}  // namespace polyc::driver
