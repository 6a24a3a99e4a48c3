#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

namespace polyc::cli {

/// Nothing unless it is a plain file that can be read.
inline std::optional<std::string> read_text(const std::filesystem::path& path) {
    if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return std::nullopt;
    const std::ifstream file(path, std::ios::binary);
    std::ostringstream text;
    text << file.rdbuf();
    return file ? std::optional(text.str()) : std::nullopt;
}

}  // namespace polyc::cli
