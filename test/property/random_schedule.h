#pragma once

#include "property/random_kernel.h"

namespace polyc::property {

struct RandomSchedule {
    std::string text;
    /// Awkward sizes that its own `assume` and `fix_parameters` allow.
    std::vector<Sizes> sizes;
};

/// It leans towards what hardware can run, and pays no heed to dependences.
RandomSchedule random_schedule(std::uint64_t seed, const RandomKernel& kernel);

}  // namespace polyc::property
