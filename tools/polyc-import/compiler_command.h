#pragma once

// Finds the flags that a file is compiled with. Whatever of them Clang does not get is reported on standard error.

#include <optional>
#include <string>
#include <vector>

namespace polyc::import {

struct CompilerCommand {
    std::string directory;           ///< Where it runs. Empty for the current one.
    std::vector<std::string> words;  ///< The compiler's name, and its flags.
    std::string source;
};

/// The database's command for `source`, with `flags` after its own. An empty `database` is looked for, if there are no
/// flags. Absent after an error, which is printed.
std::optional<CompilerCommand> find_compiler_command(const std::string& source, const std::string& database,
                                                     const std::vector<std::string>& flags);

}  // namespace polyc::import
