#pragma once

// Which calls share a proposal.

#include "ir/index_math.h"
#include "ir/kernel.h"
#include "target/target.h"

namespace polyc::autoschedule {

/// In cells. Many rows up to this length can be staged together, for which their length must be a constant.
constexpr std::int64_t longest_short_row = 128;

/// The calls that one proposal serves.
struct CallClass {
    /// Of the sizes that are known.
    ir::Ranges sizes;
    /// From each input that is passed as the same tensor as an output, to that output.
    std::map<std::string, std::string> aliases;
    Target target;

    /// Equal keys mean equal classes.
    std::string key() const;
};

/// Sorts the values of a kernel's sizes into ranges, which are the wider the more a size is likely to vary from call to
/// call. They follow from the kernel alone, so that a call's code does not depend on the calls before it.
class SizeClasses {
  public:
    explicit SizeClasses(const ir::Kernel& kernel);

    ir::Ranges around(const ir::Values& sizes) const;

    struct Rule {
        std::int64_t exact_up_to = 0;
        /// Beyond that, and up to this, each class ends at a power of two.
        std::int64_t doubling_up_to = 0;
        /// Beyond both, there are so many classes from one power of two to the next.
        std::int64_t classes_per_doubling = 1;
    };

  private:
    std::map<std::string, Rule> rules_;
    std::vector<std::vector<ir::Expr>> shapes_;  ///< Of the arguments that have rows.
};

/// The parameters by which a subscript divides, and the strides of an output's flat subscripts, such as the `m` of
/// `out[i * m + j]`. As constants they make those affine, and the division cheap. Also `sizes_of_convolutions`.
NameSet sizes_to_fix(const ir::Kernel& kernel);

}  // namespace polyc::autoschedule
