#pragma once

#include <string>
#include <vector>

#include "runtime/launch.h"
#include "runtime/system/shared_library.h"

namespace polyc::runtime::emu {

/// Of the fiber that stands for a thread.
constexpr std::size_t thread_stack_bytes = std::size_t{1} << 20U;

/// Compiles CUDA text for the host, with a call to the emulator before each access to memory, and loads it.
SharedLibrary build_module(const std::string& cuda_source, const std::vector<EntryPoint>& entries);

}  // namespace polyc::runtime::emu
