#pragma once

// What the devices that run CUDA text have in common. The runtime knows source text and numbers, never a kernel.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace polyc::runtime {

using Dim3 = std::array<std::uint32_t, 3>;

/// Graphs can capture a launch that starts early since CUDA 12.3.
constexpr int first_cuda_to_start_early = 12030;

/// An `extern "C" __global__` function of the source text.
struct EntryPoint {
    std::string name;
    Dim3 block = {1, 1, 1};
    std::size_t dynamic_shared_bytes = 0;
    /// Before the previous launch has ended. From sm_90 on it must then run `griddepcontrol.wait` before it touches
    /// memory.
    bool may_start_early = false;
    /// It uses wgmma, so its text must be compiled for sm_90a.
    bool has_group_products = false;
};

/// Memory that a launch may touch.
struct Buffer {
    std::string name;
    void* data = nullptr;
    std::size_t bytes = 0;
    std::size_t element_bytes = 1;
    bool writable = false;
    bool is_promised_distinct = false;  ///< A race on it is then the fault of the data, and not of the code.
};

struct Launch {
    std::size_t entry = 0;  ///< An index into the module's entry points.
    Dim3 grid = {1, 1, 1};
    void** arguments = nullptr;  ///< One pointer to each argument's value, as cuLaunchKernel takes them.
};

}  // namespace polyc::runtime
