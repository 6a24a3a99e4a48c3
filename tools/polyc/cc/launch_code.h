#pragma once

// The C that launches a kernel, and goes on into the region's own statements if that is not done.

#include "c_import.h"
#include "cc/preprocessed.h"

namespace polyc::cli {

/// A region, with its kernel.
struct Offload {
    std::string name;
    std::string place;  ///< "FILE:LINE"
    TokenSpan in_clang;
    TokenSpan in_compiler;
    import::Listing listing;
    Function function;
};

/// Refuses a region whose arguments cannot be named where it starts, or that cannot be put between braces.
void check_surroundings(const import::CText& text, const Offload& offload);

/// `source` is the .knl text to launch.
void insert_launch(Preprocessed& file, const import::CText& text, const Offload& offload, const std::string& source);

}  // namespace polyc::cli
