#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/launch.h"

namespace polyc::runtime {

/// What to compile these functions for, so that they run on `arch`. Refuses an architecture that cannot run them.
std::string arch_for(const std::vector<EntryPoint>& entries, const std::string& arch);

// Where the assembler makes products of warp groups wait for each other, all of these warn on the standard error.

// Neither needs a GPU. NVRTC is opened on first use. `arch` is such as "sm_90".
std::string compile_to_ptx(const std::string& source, const std::string& arch);
std::string compile_to_cubin(const std::string& source, const std::string& arch);

/// What a driver of that version, such as 12090, can load for a GPU of that architecture: a cubin, or else PTX.
std::string compile_for_gpu(const std::string& source, const std::string& arch, int driver_version);

/// What one thread of a compiled function takes.
struct Resources {
    std::int64_t registers = 0;
    /// In local memory: spills, and private arrays whose subscripts are not constants.
    std::int64_t stack_bytes = 0;
    std::int64_t spill_bytes = 0;  ///< That its code stores there for want of registers.
};
/// By function, as NVRTC's assembler reports them.
std::map<std::string, Resources> compiled_resources(const std::string& source, const std::string& arch);

/// Whether any NVRTC of this machine can compile for `arch`.
bool nvrtc_supports(const std::string& arch);

}  // namespace polyc::runtime
