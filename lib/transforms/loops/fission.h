#pragma once

#include "ir/kernel.h"

namespace polyc::transforms {

/// Instructions that stay in one loop under `fission_loop`.
struct LoopPart {
    std::vector<std::size_t> instructions;
    bool is_parallel = true;  ///< None of its iterations depends on another.
};

/// In the order in which they can run. They are as few as keep all that could be parallel so.
std::vector<LoopPart> fission_parts(const ir::Kernel& kernel, const std::string& iname);

}  // namespace polyc::transforms
