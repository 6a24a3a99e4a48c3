#pragma once

#include <cstddef>
#include <string>

namespace polyc::runtime {

struct Gpu {
    std::string name;  ///< Such as "NVIDIA H200".
    std::size_t l2_bytes = 0;
    int multiprocessors = 0;
};

/// That of the ContextScope that is alive.
Gpu current_gpu();

}  // namespace polyc::runtime
