#pragma once

#include <span>
#include <string>
#include <vector>

namespace polyc::cli {

struct OutputFile {
    std::string path;  ///< "-" is standard output.
    std::string head;
    std::vector<std::span<const char>> body;  ///< Its parts follow `head`. They are not copied.
};

/// Writes all the files or none: each goes to a temporary file beside it, and only when all are complete do they
/// take their names. Symbolic links are followed. Devices and pipes are written in place, just before that last step.
void write_files(const std::vector<OutputFile>& files);

/// Writes to standard output at once, and fails if it cannot.
void print(const std::string& text);

}  // namespace polyc::cli
