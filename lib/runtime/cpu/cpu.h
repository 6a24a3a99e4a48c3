#pragma once

// The `cpu` device: builds C text with the system's compiler, and runs it.

#include <cstdint>
#include <string>

#include "runtime/cpu/threads.h"
#include "runtime/system/shared_library.h"
#include "target/target.h"

namespace polyc::runtime {

/// Whether there is a C compiler.
bool cpu_available();

/// With the size of this processor's SIMD registers, or $POLYC_SIMD_BYTES: 16, 32 or 64.
Target cpu_target();

/// Safe to use from several threads.
class CpuModule {
  public:
    /// Builds the text for this processor, unless the disk cache has it.
    CpuModule(const std::string& source, const std::string& entry_point);

    /// `arguments` points to each argument's value. Refuses with the message that the code returns, if any.
    void run(void** arguments) const;

  private:
    SharedLibrary library_;
    const char* (*entry_point_)(void** arguments, const void* stop_flag) = nullptr;
    const OpenMp* openmp_ = nullptr;
};

}  // namespace polyc::runtime
