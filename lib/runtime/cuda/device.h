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

/// Equal for two pointers only if their ContextScopes are on GPUs of one name and architecture. It asks the driver
/// nothing on a machine whose GPUs are all alike. It is -1 where the scope would fail.
int gpu_kind_for(const void* device_pointer);

}  // namespace polyc::runtime
