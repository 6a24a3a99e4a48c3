#pragma once

// Where the cells of a Python array are. A `Framework` of _frameworks.py can tell that of any of its arrays, and says
// what is wrong with one that cannot be used. The plain arrays of NumPy and PyTorch are read here, which is quicker.

#include "python/package.h"

namespace polyc::python {

/// As in _frameworks.py, these stand where the number of a GPU is expected.
constexpr int on_host = -1;
constexpr int under_xla = -2;

struct Array {
    /// Its shape and its strides point into `numbers`.
    polyc_value value = {};
    std::vector<std::int64_t> numbers;
    int gpu = on_host;
    Object framework;
};

/// A ValueError completes the sentence that starts with the array's name.
Array read_array(const Object& array);

/// That of the first cell of the DLManagedTensor in a capsule.
void* dlpack_address(const Object& capsule);

}  // namespace polyc::python
