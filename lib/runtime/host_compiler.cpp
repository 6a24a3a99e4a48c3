#include "runtime/host_compiler.h"

#include <charconv>
#include <map>
#include <mutex>

#include "runtime/environment.h"
#include "runtime/process.h"
#include "support/diagnostics.h"

namespace polyc::runtime {
namespace {

/// From a listing of `#define` lines; 0 if the macro is not among them.
int macro_value(const std::string& listing, std::string_view name) {
    const auto prefix = cat("#define {} ", name);
    const auto position = listing.find(prefix);
    int value = 0;
    if (position != std::string::npos)
        std::from_chars(listing.data() + position + prefix.size(), listing.data() + listing.size(), value);
    return value;
}

std::optional<HostCompiler> identify(const std::string& command) {
    const auto result = run_program({command, "-x", "c++", "-dM", "-E", "-"});
    if (!result || !result->succeeded) return std::nullopt;
    if (const int clang = macro_value(result->output, "__clang_major__")) return HostCompiler{command, true, clang};
    if (const int gcc = macro_value(result->output, "__GNUC__")) return HostCompiler{command, false, gcc};
    return std::nullopt;
}

HostCompiler search(const std::string& chosen) {
    if (!chosen.empty()) {
        if (auto compiler = identify(chosen)) return *compiler;
        fail_environment(cat("POLYC_CXX is '{}', which does not run as GCC's or Clang's C++ compiler", chosen));
    }
    for (const char* command : {"g++", "c++", "clang++"})
        if (auto compiler = identify(command)) return *compiler;
    fail_environment("running a kernel on the CPU needs a C++ compiler: install g++, or set POLYC_CXX");
}

}  // namespace

HostCompiler find_host_compiler() {
    static std::mutex mutex;
    static std::map<std::string, HostCompiler> by_choice;
    const auto chosen = environment_variable("POLYC_CXX");
    const std::lock_guard lock(mutex);
    auto found = by_choice.find(chosen);
    if (found == by_choice.end()) found = by_choice.emplace(chosen, search(chosen)).first;
    return found->second;
}

}  // namespace polyc::runtime
