#pragma once

// Ahead of time: a kernel as CUDA C++ with its host side, which needs only the CUDA toolkit.

#include <polyc/function.h>

namespace polyc::launcher {

using ScalarValues = std::map<std::string, Scalar>;

struct Request {
    /// What the functions' names start with. By default the kernel's name.
    std::string name;
    TypeNames types;
    /// Each gets the code that a call with these values would get.
    std::vector<ScalarValues> variants;
    /// Whose shared memory a block may use.
    std::string arch;
};

struct Files {
    std::string header;
    std::string source;
};

Files generate(const Function& function, const Request& request);

struct Selection;
/// The second half of that: the files for variants that are already selected.
Files print(const Selection& selection, const std::string& name);

}  // namespace polyc::launcher
