#pragma once

// The safetensors format: the length of a JSON header, that header, and the tensors' bytes back to back.

#include <map>
#include <set>
#include <string>

#include "files/host_array.h"
#include "files/output_files.h"
#include "options.h"

namespace polyc::cli {

/// Reads the header and one tensor, from the file or from the shard that an index names. With no key, that is the
/// tensor named `argument`, or else the only one. Refusals name the file and `argument`.
HostArray read_safetensor(const ArrayFile& file, const std::string& argument);

/// The file itself and, for an index, all of its shards.
std::set<std::string> files_of_checkpoint(const ArrayFile& file, const std::string& argument);

using TensorsByKey = std::map<std::string, const HostArray*>;

/// The result points into the arrays.
OutputFile safetensors_file(const std::string& path, const TensorsByKey& tensors);

}  // namespace polyc::cli
