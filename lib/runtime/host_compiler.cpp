#include "runtime/host_compiler.h"

#include <array>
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

struct Language {
    const char* name;
    const char* option;  ///< For `-x`.
    const char* variable;
    std::array<const char*, 3> commands;
    const char* needed_by;
};

std::optional<HostCompiler> identify(const std::string& command, const Language& language) {
    const auto result = run_program({command, "-x", language.option, "-dM", "-E", "-"});
    if (!result || !result->succeeded) return std::nullopt;
    if (const int clang = macro_value(result->output, "__clang_major__")) return HostCompiler{command, true, clang};
    if (const int gcc = macro_value(result->output, "__GNUC__")) return HostCompiler{command, false, gcc};
    return std::nullopt;
}

HostCompiler search(const std::string& chosen, const Language& language) {
    if (!chosen.empty()) {
        if (auto compiler = identify(chosen, language)) return *compiler;
        fail_environment(cat("{} is '{}', which does not run as GCC's or Clang's {} compiler", language.variable,
                             chosen, language.name));
    }
    for (const char* command : language.commands)
        if (auto compiler = identify(command, language)) return *compiler;
    fail_environment(cat("the device '{}' needs a {} compiler: install GCC or Clang, or set {}", language.needed_by,
                         language.name, language.variable));
}

HostCompiler find(const Language& language) {
    static std::mutex mutex;
    static std::map<std::string, HostCompiler> by_choice;
    const auto chosen = environment_variable(language.variable);
    const auto key = cat("{}={}", language.variable, chosen);
    const std::lock_guard lock(mutex);
    auto found = by_choice.find(key);
    if (found == by_choice.end()) found = by_choice.emplace(key, search(chosen, language)).first;
    return found->second;
}

}  // namespace

HostCompiler find_host_compiler() {
    return find({"C++", "c++", "POLYC_CXX", {"g++", "c++", "clang++"}, "emu"});
}

HostCompiler find_c_compiler() {
    return find({"C", "c", "POLYC_CC", {"cc", "gcc", "clang"}, "cpu"});
}

}  // namespace polyc::runtime
