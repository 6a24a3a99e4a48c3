#pragma once

#include <optional>
#include <string>

namespace polyc::runtime {

// Neither needs a GPU. NVRTC is opened on first use. `arch` is such as "sm_90".
std::string compile_to_ptx(const std::string& source, const std::string& arch);
std::string compile_to_cubin(const std::string& source, const std::string& arch);

/// What `compile_to_cubin` has left in the disk cache. It does not load NVRTC.
std::optional<std::string> cached_cubin(const std::string& source, const std::string& arch);

/// Whether the NVRTC that was found can compile for `arch`.
bool nvrtc_supports(const std::string& arch);

}  // namespace polyc::runtime
