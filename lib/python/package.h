#pragma once

// What the module uses of Python and of the package, and how it calls the C interface for them.

#include "python/object.h"

#include <polyc/polyc_c.h>

#include <vector>

namespace polyc::python {

/// The names of attributes, each made once.
struct Names {
    Object capsule = Object::text("_capsule");
    Object gpu_device = Object::text("_gpu_device");
    Object host_device = Object::text("_host_device");
    Object starts_cleared = Object::text("_starts_cleared");
    Object unknown_argument = Object::text("_unknown_argument");
    Object notice_gradient = Object::text("_notice_gradient");
    Object call_elsewhere = Object::text("_call_elsewhere");

    Object describe = Object::text("describe");
    Object allocate = Object::text("allocate");
    Object allocator = Object::text("allocator");
    Object is_plain = Object::text("is_plain");
    Object current_gpu = Object::text("current_gpu");
    Object current_stream = Object::text("current_stream");

    Object own_class = Object::text("__class__");
    Object array_struct = Object::text("__array_struct__");
    Object exchange_api = Object::text("__dlpack_c_exchange_api__");
    Object module = Object::text("module");
    Object dtype = Object::text("dtype");
    Object requires_grad = Object::text("requires_grad");
    Object is_neg = Object::text("is_neg");
    Object is_conj = Object::text("is_conj");
    Object storage_offset = Object::text("storage_offset");
};

struct Package {
    Names names;
    /// NumPy's, by polyc_type.
    std::vector<Object> type_names;
    Object errors = Object::own(PyImport_ImportModule("polyc._errors"));
    /// The `signal` module wraps this one, which takes as long as a launch.
    Object signals = Object::own(PyImport_ImportModule("_signal"));
    Object getsignal = signals.attribute(Object::text("getsignal"));
    Object sigint = signals.attribute(Object::text("SIGINT"));
    Object threading = Object::own(PyImport_ImportModule("threading"));

    /// The package's own functions, which it gives to `connect`.
    Object framework_of;
    Object default_framework;
    Object to_scalar;
};

/// When the module is imported. What it makes is never destroyed, since Python may be gone by then.
void start_package();
Package& package();

[[noreturn]] void raise(const Object& exception);
/// Raises a RefusedError. The format is that of PyUnicode_FromFormat.
[[noreturn]] void raise_refusal(const char* format, ...);

/// For a catch block: takes the exception that is set if it is a ValueError, and otherwise throws again.
Object take_value_error();

/// Comes before what may take long. Ctrl-C ends that if it raises KeyboardInterrupt, and not if the program has a
/// handler of its own, which may mean to go on.
void heed_ctrl_c();

/// Raises the exception for what this thread's last call of the C interface has returned.
[[noreturn]] void raise_status(polyc_status status);

/// Calls a function of the C interface, while other threads run.
template <class Function, class... Parameters>
void run_unlocked(Function function, Parameters... parameters) {
    PyThreadState* const thread = PyEval_SaveThread();
    const polyc_status status = function(parameters...);
    PyEval_RestoreThread(thread);
    if (status != POLYC_OK) raise_status(status);
}

/// What `function(parameters..., &result)` leaves in a polyc_bytes.
template <class Function, class... Parameters>
Object bytes_from(Function function, Parameters... parameters) {
    polyc_bytes result = {};
    heed_ctrl_c();
    run_unlocked(function, parameters..., &result);
    PyObject* const bytes = PyBytes_FromStringAndSize(result.data, static_cast<Py_ssize_t>(result.size));
    polyc_release_bytes(&result);
    return Object::own(bytes);
}

}  // namespace polyc::python
