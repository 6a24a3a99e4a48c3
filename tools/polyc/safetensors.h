#pragma once

// The safetensors format: the length of a JSON header, that header, and the tensors' bytes back to back.

#include <map>
#include <optional>
#include <string>

#include "host_array.h"
#include "output_files.h"

namespace polyc::cli {

/// Reads the header and one tensor. With no `key`, that is the one named `argument`, or else the only one.
/// Refusals name `file` and `argument`.
HostArray read_safetensor(const std::string& file, const std::optional<std::string>& key, const std::string& argument);

using TensorsByKey = std::map<std::string, const HostArray*>;

/// The result points into the arrays.
OutputFile safetensors_file(const std::string& path, const TensorsByKey& tensors);

}  // namespace polyc::cli
