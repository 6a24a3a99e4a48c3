#pragma once

#include <string_view>
#include <vector>

namespace polyc::codegen {

struct PreludePiece {
    std::string_view defines;  ///< Names, separated by spaces.
    std::string_view text;
};

/// The part of the prelude for the tensor cores, the copy engine and pipelines.
std::vector<PreludePiece> asynchronous_pieces();

}  // namespace polyc::codegen
