#pragma once

#include <string>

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

}  // namespace polyc::runtime
