#pragma once

// What earlier processes have compiled, as one file for each key. Processes share the folder with no lock.
// A fault of the folder or of an entry is never an error: it is a miss.

#include <optional>
#include <string>

namespace polyc::runtime {

/// Exactly what was written under this key, or nothing.
std::optional<std::string> read_cached(const std::string& key);

/// Then removes the entries that were used longest ago, if the cache is over its size.
void write_cached(const std::string& key, const std::string& value);

/// Changes when the file does. Empty if there is no such file.
std::string file_stamp(const std::string& path);

}  // namespace polyc::runtime
