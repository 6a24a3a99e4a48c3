#pragma once

// Which statements of a source become launches.

#include "cc/launch_code.h"

namespace polyc::cli {

struct Regions {
    std::vector<Offload> offloads;
    std::vector<Diagnostic> report;  ///< What is offloaded, and what is not and why.
    NameSet functions_found;
};

/// Each `#pragma scop`, and in each of `functions` that has none, the longest runs of loops that can be imported.
Regions find_regions(import::CTree tree, const Preprocessed& file, const std::vector<std::string>& functions,
                     bool has_openmp);

/// The places of the file's `#pragma scop`s, as "FILE:LINE".
std::vector<std::string> marked_places(const Preprocessed& file);

Diagnostic not_offloaded(const std::string& place, const std::string& reason);

/// Without its namespaces.
std::string plain_name(const std::string& function);

}  // namespace polyc::cli
