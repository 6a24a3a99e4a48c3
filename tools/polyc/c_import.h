#pragma once

// What `polyc import` and `polyc cc` share.

#include <polyc/function.h>

#include "import/import.h"

namespace polyc::cli {

struct ParsedC {
    std::optional<import::CTree> tree;  ///< Absent if Clang has found errors.
    std::string messages;
};

/// Starts polyc-import. `function` and `database` may be empty.
ParsedC parse_c(const std::string& file, const std::string& function, const std::string& database,
                const std::vector<std::string>& flags);

/// What polyc would refuse in the kernel is refused now, at the C that it comes from.
Function load_imported(const import::Listing& kernel);

/// The folder of this program.
std::filesystem::path own_folder();

}  // namespace polyc::cli
