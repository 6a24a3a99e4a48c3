#pragma once

// From CUDA text to the C++ that the host compiler gets.

#include <optional>
#include <string>
#include <vector>

#include "runtime/launch.h"

namespace polyc::runtime::emu {

/// The shim, the CUDA text with its own line numbers, and a dispatcher over the entry points. The only change to
/// the text is that each `__shared__` declaration becomes a reference to memory that the emulator owns.
std::string host_source(const std::string& cuda_source, const std::vector<EntryPoint>& entries);

/// Whether the text uses tensor cores, box copies or partial barriers. Only then is their shim compiled.
bool needs_async_shim(const std::string& cuda_source);

/// The N of `__launch_bounds__(N) kernel_name`.
std::optional<std::size_t> launch_bound(const std::string& cuda_source, const std::string& kernel_name);

/// The N of `__cluster_dims__(N, 1, 1)` before a kernel's name, or 1.
unsigned cluster_blocks(const std::string& cuda_source, const std::string& kernel_name);

/// Such as "line 7 (`a[i] = 0;`)".
std::string quote_line(const std::string& cuda_source, int line);

}  // namespace polyc::runtime::emu
