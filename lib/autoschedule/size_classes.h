#pragma once

// Which calls share a proposal.

#include "ir/index_math.h"
#include "ir/kernel.h"
#include "target/target.h"

namespace polyc::autoschedule {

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

/// Sizes within an eighth of each other mostly share a class.
ir::Ranges class_of(const ir::Kernel& kernel, const ir::Values& sizes);

/// The parameters by which a subscript divides, and the strides of an output's flat subscripts, such as the `m` of
/// `out[i * m + j]`. As constants they make those affine, and the division cheap.
NameSet sizes_to_fix(const ir::Kernel& kernel);

}  // namespace polyc::autoschedule
