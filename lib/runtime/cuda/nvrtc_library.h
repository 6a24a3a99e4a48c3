#pragma once

// The part of NVIDIA's nvrtc.h that polyc uses, and the libraries that provide it.

#include <string>
#include <vector>

namespace polyc::runtime {

struct Nvrtc {
    enum class Status : int { Success = 0, InvalidOption = 5, Compilation = 6 };
    using Program = struct OpaqueProgram*;
    /// The two calls that fetch one product of a compilation.
    struct Product {
        Status (*size)(Program, std::size_t*);
        Status (*copy)(Program, char*);
    };

    const char* (*error_string)(Status);
    Status (*create)(Program*, const char* source, const char* name, int, const char* const*, const char* const*);
    Status (*destroy)(Program*);
    Status (*compile)(Program, int, const char* const* options);
    Product log;
    Product ptx;
    Product cubin;

    std::string file;
    int version = 0;         ///< As the driver writes its own: 12090 for 12.9.
    std::vector<int> archs;  ///< Such as 90.

    void check(Status status, const char* action) const;
};

/// The NVRTCs of this machine in the order of the search, and then null. Each is loaded when it is first asked for, and
/// stays. Fails if there is none at all.
const Nvrtc* installed_nvrtc(std::size_t position);

/// "12.9" for 12090.
std::string cuda_version_name(int version);

}  // namespace polyc::runtime
