#pragma once

#include "import/passes/passes.h"
#include "options.h"

namespace polyc::cli {

/// By its suffix.
bool is_fortran_file(const std::string& file);

/// Has Python translate the file, with the scripts of python/polyc/_fortran.
std::vector<import::Listing> import_fortran(const Options& options);

}  // namespace polyc::cli
