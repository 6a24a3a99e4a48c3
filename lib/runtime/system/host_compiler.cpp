#include "runtime/system/host_compiler.h"

#include <array>
#include <charconv>
#include <cstring>
#include <map>
#include <mutex>

#include "runtime/system/environment.h"
#include "support/containers.h"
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
    if (result && result->signal != 0) require_undisturbed(command, *result);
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

std::string log_of(const ProgramResult& result) {
    constexpr std::size_t longest_log = 8000;
    return std::string(trim(result.output).substr(0, longest_log));
}

/// The driver exits as it does for an error in the source when one of its programs dies, so only its words tell.
bool tells_of_disturbance(const std::string& log) {
    constexpr std::array signs = {
        "signal terminated program", "terminated with signal", "due to signal",
        "unable to execute command", "cannot execute",         ": Killed",
        "out of memory allocating",  "ERROR: out of memory",   "memory exhausted",
        "Cannot allocate memory",    "failed to map segment",  "Resource temporarily unavailable",
        "No space left on device",   "Disk quota exceeded",    "File too large",
        "Too many open files",       "internal compiler error"};
    return log.empty() || any_of(signs, [&](const char* sign) { return log.find(sign) != std::string::npos; });
}

}  // namespace

void require_undisturbed(const std::string& compiler, const ProgramResult& result) {
    if (result.succeeded) return;
    const std::string log = log_of(result);
    const std::string its_words = log.empty() ? "" : ":\n" + log;
    if (result.signal != 0)
        fail_environment(cat("the compiler '{}' was ended by signal {} ({}){}", compiler, result.signal,
                             strsignal(result.signal), its_words));
    if (tells_of_disturbance(log)) fail_environment(cat("the compiler '{}' could not finish{}", compiler, its_words));
}

std::optional<std::string> run_host_compiler(const std::vector<std::string>& command,
                                             const std::filesystem::path& product) {
    auto result = run_program(command);
    if (!result) fail_environment(cat("cannot start the compiler '{}'", command[0]));
    std::error_code ignored;
    result->succeeded = result->succeeded && std::filesystem::exists(product, ignored);
    require_undisturbed(command[0], *result);
    return result->succeeded ? std::nullopt : std::optional(log_of(*result));
}

HostCompiler find_host_compiler() {
    return find({"C++", "c++", "POLYC_CXX", {"g++", "c++", "clang++"}, "emu"});
}

HostCompiler find_c_compiler() {
    return find({"C", "c", "POLYC_CC", {"cc", "gcc", "clang"}, "cpu"});
}

}  // namespace polyc::runtime
