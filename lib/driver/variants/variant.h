#pragma once

#include <mutex>

#include "driver/launch/compiled.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "runtime/emu/emulator.h"

namespace polyc::driver {

/// What a block may take on an architecture such as "sm_90".
std::int64_t shared_bytes_of(const std::string& arch);

/// Where the variable is declared, or else where the kernel is.
Location where_of(const ir::Kernel& kernel, const std::string& variable);

/// CUDA or C text, and what each device has made of it.
class Variant {
  public:
    /// `kernel` gives messages their places.
    Variant(Compiled compiled, std::shared_ptr<const ir::Kernel> kernel);

    const Compiled& compiled() const { return compiled_; }
    const std::string& text() const { return compiled_.text; }
    const runtime::CudaModule& on_gpu() const { return gpu_; }
    const runtime::EmulatedModule& on_emulator() const;
    /// Null if it has no launch.
    const runtime::CpuModule* on_cpu() const;

    /// Refuses blocks that need more shared memory than `arch` has.
    void check_shared_memory(const std::string& arch) const;

  private:
    std::vector<runtime::EntryPoint> entry_points() const;

    Compiled compiled_;
    std::shared_ptr<const ir::Kernel> kernel_;
    runtime::CudaModule gpu_;
    mutable std::mutex mutex_;
    mutable std::unique_ptr<runtime::EmulatedModule> emulated_;
    mutable std::unique_ptr<runtime::CpuModule> native_;
};

}  // namespace polyc::driver
