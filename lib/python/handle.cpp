#include "python/handle.h"

namespace polyc::python {
namespace {

constexpr const char* handle_name = "polyc_function";

void destroy_handle(PyObject* capsule) {
    // At exit another thread may still be in a call, and CUDA may be gone.
    if (Py_IsInitialized() == 0) return;
    auto* const handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, handle_name));
    polyc_function* const function = handle->function;
    delete handle;
    // It may have to wait for a fork, or for another thread's lock.
    PyThreadState* const thread = PyEval_SaveThread();
    polyc_release(function);
    PyEval_RestoreThread(thread);
}

}  // namespace

Object Handle::wrap(polyc_function* function) {
    auto* const handle = new Handle{function};
    Object capsule = Object::own(PyCapsule_New(handle, handle_name, destroy_handle));
    handle->positions = Object::own(PyDict_New());
    for (std::size_t i = 0; i < polyc_argument_count(function); ++i) {
        const int flags = polyc_argument_flags(function, i);
        const bool is_array = (flags & POLYC_IS_ARRAY) != 0;
        const Object name = Object::text(polyc_argument_name(function, i));
        handle->slots.push_back(
            {name, is_array, is_array && (flags & POLYC_IS_WRITTEN) != 0, polyc_argument_rank(function, i)});
        handle->array_count += is_array ? 1 : 0;
        if (handle->slots.back().is_output) handle->outputs.push_back(name);
        const Object position = Object::integer(static_cast<std::int64_t>(i));
        Object::checked(PyDict_SetItem(handle->positions.get(), name.get(), position.get()));
    }
    return capsule;
}

Handle& Handle::in(const Object& capsule) {
    void* const handle = PyCapsule_GetPointer(capsule.get(), handle_name);
    if (handle == nullptr) throw Raised();
    return *static_cast<Handle*>(handle);
}

}  // namespace polyc::python
