#pragma once

// Where the cells of a Python array are. A `Framework` of _frameworks.py can tell that of any of its arrays, and says
// what is wrong with one that cannot be used. The plain arrays of NumPy and PyTorch are read here, which is quicker.

#include "python/package.h"

#include <memory_resource>

namespace polyc::python {

/// As in _frameworks.py, these stand where the number of a GPU is expected.
constexpr int on_host = -1;
constexpr int under_xla = -2;

struct DlpackExchange;

/// What is known of one class of arrays. It is never destroyed.
struct ArrayClass {
    Object held;  ///< So that no other class gets its address.
    Object framework;
    /// Those of the framework, if it has them.
    Object current_gpu;
    Object current_stream;
    bool has_gradients = false;
    bool is_ndarray = false;
    const DlpackExchange* exchange = nullptr;
    /// The method of a class that has `exchange`.
    Object is_neg;
};

struct Array {
    Object object;
    /// Its shape, and then any strides.
    std::pmr::vector<std::int64_t> numbers;
    /// It points into `numbers`.
    polyc_value value = {};
    int gpu = on_host;
    const ArrayClass* kind = nullptr;
};

/// A ValueError completes the sentence that starts with the array's name. One that `is_new` is known to be no view.
Array read_array(const Object& object, std::pmr::memory_resource& memory, bool is_new = false);

/// The stream on which the framework of such arrays now queues its work for a GPU.
void* current_stream(const ArrayClass& kind, int gpu);

/// That of the first cell of the DLManagedTensor in a capsule.
void* dlpack_address(const Object& capsule);

}  // namespace polyc::python
