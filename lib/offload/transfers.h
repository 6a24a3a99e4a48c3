#pragma once

// A kernel works on copies, on any device. So the program's arrays are as they were until it has succeeded, and only
// their footprints need exist.

#include <cstdlib>

#include "offload/host_memory.h"
#include "runtime/cuda/cuda.h"

namespace polyc::offload {

/// The parts of an array that a call needs.
struct Cells {
    Runs needed;  ///< What is read, and what may be written but need not be.
    Runs written;
    bool is_all_written = false;
};

class DeviceCopy {
  public:
    /// Copies what is needed. On a GPU, a ContextScope must outlive it.
    DeviceCopy(const HostArray& array, const Cells& cells, bool is_on_gpu);

    std::byte* data() const;
    /// Stores only into cells that the kernel has written, since the others may be another thread's.
    void copy_back() const;

    std::size_t bytes_in() const { return bytes_in_; }
    std::size_t bytes_out() const;

  private:
    using Bytes = std::unique_ptr<std::byte[], void (*)(void*)>;

    Bytes allocate(std::size_t bytes) const;
    void fetch(const Run& piece, std::byte* target) const;
    void store(const Run& run, const std::byte* result) const;

    const HostArray& array_;
    const Cells& cells_;
    std::optional<runtime::DeviceMemory> gpu_memory_;
    Bytes cpu_memory_{nullptr, std::free};
    Bytes before_{nullptr, std::free};  ///< What was copied in, if only a comparison can tell what has been written.
    Runs results_;
    Bytes landing_{nullptr, std::free};  ///< For one of those from the GPU, unless each can go straight to its place.
    std::size_t bytes_in_ = 0;
};

}  // namespace polyc::offload
