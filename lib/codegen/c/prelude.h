#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace polyc::codegen {

/// The headers, types, macros and functions that C code uses, and no others. Types are named as in `f32x8`, and
/// functions after the type of their result, as in `f32x8_exp` and `i64_min`.
std::string c_prelude_for(const std::string& code);

/// Whether C's headers or a prelude may have a use for a name that CUDA leaves free.
bool is_reserved_in_c(const std::string& name);

/// One definition of the C prelude.
struct CPiece {
    /// What follows the type and its underscore. Empty for the type itself.
    std::string_view name;
    /// Globs, separated by spaces. Only one with an `x` matches vectors. With none, `name` is the whole name.
    std::string_view types;
    /// In which $V is the type's name, $T its spelling, $E that of one lane or part, $N the count of lanes, $B their
    /// bytes, $I the type of masks, and $F the C library's suffix. $<...> is a list with one item for each lane $L.
    /// A line with $H is repeated for each step of a butterfly, with the lanes that it pairs.
    std::string_view text;
};

/// The first that fits is used.
const std::vector<CPiece>& c_pieces();

}  // namespace polyc::codegen
