#pragma once

// Which NVRTC compiles for an architecture or a GPU, and to what.

#include "runtime/cuda/nvrtc_library.h"

namespace polyc::runtime {

struct NvrtcChoice {
    const Nvrtc* nvrtc = nullptr;
    std::string arch;
    bool is_ptx = false;  ///< The driver then makes the machine code.
};

/// The first NVRTC that knows the architecture, whatever the driver. Refuses one that none knows, or that is too old.
NvrtcChoice choose_nvrtc(const std::string& arch);

/// The first NVRTC that knows the GPU and whose code the driver can load. If the GPU is newer than all of those, the
/// newest architecture whose code it can run.
NvrtcChoice choose_nvrtc_for_gpu(const std::string& arch, int driver_version);

[[noreturn]] void refuse_unknown_arch(const std::string& arch);

}  // namespace polyc::runtime
