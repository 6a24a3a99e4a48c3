#pragma once

#include <string>

namespace polyc::codegen {

/// The headers, types, macros and functions that C code uses, and no others. Types are named as in `f32x8`, and
/// functions after the type of their result, as in `f32x8_exp` and `i64_min`.
std::string c_prelude_for(const std::string& code);

/// Whether C's headers or a prelude may have a use for a name that CUDA leaves free.
bool is_reserved_in_c(const std::string& name);

}  // namespace polyc::codegen
