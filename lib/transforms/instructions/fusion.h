#pragma once

// Several kernels as one. What it means is that they run one after another. Sharing their loops is then a schedule like
// any other, so the legality check refuses a fusion that would change a result.

#include <polyc/transforms.h>

#include "ir/kernel.h"

namespace polyc::transforms {

using Kernels = std::vector<std::shared_ptr<const ir::Kernel>>;

struct Sequence {
    /// Its instructions have no stamps yet.
    ir::Kernel kernel;
    /// From each iname that had to be renamed to the earlier kernel's iname of the same name.
    std::map<std::string, std::string> namesakes;
};

/// Arguments of the same name are one. Each kernel keeps its own loops, temporaries and rules.
Sequence concatenate(const Kernels& kernels, const FuseOptions& options);

/// Gives the loops of one name back their one iname.
void fuse_namesakes(ir::Kernel& kernel, const std::map<std::string, std::string>& namesakes, const Location& at);

/// Of a call `fuse_kernels(kernels, suffixes, data_flow)` whose arguments are literals.
std::pair<Names, FuseOptions> fusion_arguments(const ir::Expr& call);

}  // namespace polyc::transforms
