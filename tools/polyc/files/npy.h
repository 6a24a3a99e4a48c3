#pragma once

// NumPy's .npy format, versions 1 to 3.

#include <iosfwd>
#include <string>

#include "files/host_array.h"

namespace polyc::cli {

struct NpyContents {
    HostArray array;  ///< In C order and the host's byte order, whatever the file had.
    /// The elements are bytes of no type, which is how ml_dtypes saves its floats. `array` has them as `u8` or `u16`.
    bool is_untyped = false;
};

/// Refusals name `file` and `argument`. The stream need not be able to seek.
NpyContents read_npy(std::istream& stream, const std::string& file, const std::string& argument);
NpyContents read_npy_file(const std::string& file, const std::string& argument);

/// What comes before `array.bytes()` in its .npy file.
std::string npy_header(const HostArray& array);

}  // namespace polyc::cli
