#pragma once

// The ways in which the command fails, and how it tells the user.

#include <polyc/error.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace polyc::cli {

enum class ExitStatus { Done = 0, Refused = 1, Usage = 2, Environment = 3, Bug = 70 };

/// The command line itself is wrong.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// An empty `file` stands for the .knl file, and an empty `help` for no advice.
[[noreturn]] void refuse_file(const std::string& file, const std::string& message, const std::string& help = "");

/// For a system call on `file` that set `error_number`. A wrong path is a refusal; a full disk is not.
[[noreturn]] void fail_on_file(const std::string& file, const std::string& action, int error_number);

/// Returns the refusal that `work` throws, if any. Other errors end the whole command.
template <class Work>
std::optional<Error> refusal_of(Work work) {
    try {
        work();
        return std::nullopt;
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
        return error;
    }
}

/// To standard error, in colour if that is a terminal.
void print_diagnostics(const std::vector<Diagnostic>& diagnostics);

/// A refusal that has no place of its own is said to be about `knl_file`.
void print_error(const Error& error, const std::string& knl_file);

/// Turns the signals of a closed pipe and of a file size limit into failed writes, and a crash into `ExitStatus::Bug`.
void replace_signals_by_exit_statuses();

}  // namespace polyc::cli
