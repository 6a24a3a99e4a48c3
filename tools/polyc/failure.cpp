#include "failure.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "support/text.h"

namespace polyc::cli {
namespace {

bool wants_color() {
    const char* no_color = std::getenv("NO_COLOR");
    const char* terminal = std::getenv("TERM");
    if (no_color != nullptr && *no_color != '\0') return false;
    return isatty(STDERR_FILENO) == 1 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

void exit_after_crash(int /*signal*/) {
    constexpr std::string_view message = "polyc: error: a bug in polyc: it crashed\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
    _exit(static_cast<int>(ExitStatus::Bug));
}

/// Leaves a handler that is already there, such as a sanitizer's.
void handle_unless_handled(int signal, void (*handler)(int)) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK | SA_RESTART;
    sigaction(signal, &action, nullptr);
}

}  // namespace

void refuse_file(const std::string& file, const std::string& message, const std::string& help) {
    std::vector<Diagnostic> diagnostics = {{.message = message, .file = file}};
    if (!help.empty()) diagnostics.push_back({.severity = Diagnostic::Severity::Help, .message = help});
    throw Error(Error::Kind::Refused, std::move(diagnostics));
}

void fail_on_file(const std::string& file, const std::string& action, int error_number) {
    Error::Kind kind = Error::Kind::Environment;
    for (const int wrong_path : {ENOENT, ENOTDIR, EISDIR, EACCES, EPERM, EROFS, ELOOP, ENAMETOOLONG, ENXIO})
        if (error_number == wrong_path) kind = Error::Kind::Refused;
    throw Error(
        kind, {{.message = cat("cannot {}: {}", action, std::generic_category().message(error_number)), .file = file}});
}

void print_diagnostics(const std::vector<Diagnostic>& diagnostics) {
    std::fputs(render(diagnostics, wants_color()).c_str(), stderr);
}

void print_error(const Error& error, const std::string& knl_file) {
    auto diagnostics = error.diagnostics();
    if (error.kind() == Error::Kind::Refused && !diagnostics.empty() && diagnostics.front().file.empty())
        diagnostics.front().file = knl_file;
    print_diagnostics(diagnostics);
}

void replace_signals_by_exit_statuses() {
    // Unlike SIG_IGN, an empty handler is not inherited by the compilers that the library starts.
    for (const int signal : {SIGPIPE, SIGXFSZ}) handle_unless_handled(signal, [](int) {});

    // After a stack overflow the handler needs a stack of its own.
    static std::array<char, 1 << 17> crash_stack;
    stack_t stack = {};
    if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
        stack = {.ss_sp = crash_stack.data(), .ss_flags = 0, .ss_size = crash_stack.size()};
        sigaltstack(&stack, nullptr);
    }
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT})
        handle_unless_handled(signal, exit_after_crash);
}

}  // namespace polyc::cli
