#pragma once

#include <string>

#include "runtime/system/process.h"

namespace polyc::runtime {

/// GCC or Clang.
struct HostCompiler {
    std::string command;
    bool is_clang = false;
    int major_version = 0;
};

/// $POLYC_CXX, or else the first of g++, c++ and clang++ that runs. Fails if there is none.
HostCompiler find_host_compiler();
/// Likewise $POLYC_CC, or cc, gcc or clang.
HostCompiler find_c_compiler();

/// Fails if the compiler was killed or ran out of something, which says nothing about its input.
void require_undisturbed(const std::string& compiler, const ProgramResult& result);
/// Runs a command that is to make `product`. Returns the compiler's complaints if it rejects its input.
std::optional<std::string> run_host_compiler(const std::vector<std::string>& command,
                                             const std::filesystem::path& product);

}  // namespace polyc::runtime
