#pragma once

// Running other programs, and a place for their files.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/system/deferred_signals.h"

namespace polyc::runtime {

/// A folder that only this user can enter. It is removed with all that it holds, even if a signal is to end the
/// process.
class TemporaryFolder {
  public:
    TemporaryFolder();
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    const std::filesystem::path& path() const { return path_; }
    /// Returns the new file's path.
    std::filesystem::path write(const std::string& name, const std::string& text) const;

  private:
    DeferredSignals deferred_;
    std::filesystem::path path_;
};

struct ProgramResult {
    bool succeeded = false;
    int signal = 0;      ///< The one that ended it, if any.
    std::string output;  ///< Standard output and standard error, as they came.
};

/// Runs `command[0]`, found on the PATH, with no shell and no input. Gives nothing if it could not be started.
/// Its messages are in English. An interruption ends it, and all that it has started.
std::optional<ProgramResult> run_program(std::vector<std::string> command);

}  // namespace polyc::runtime
