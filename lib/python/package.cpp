#include "python/package.h"

#include <pthread.h>

#include <cstdarg>
#include <cstring>

#include "support/scalar_types.h"

namespace polyc::python {
namespace {

Package* the_package = nullptr;

/// The handler of SIGINT that the main thread has last told the library of. It holds a reference.
PyObject* known_handler = nullptr;

bool is_main_thread() {
    const Object main_thread = package().threading.call_method(Object::text("main_thread"));
    const Object own = package().threading.call_method(Object::text("get_ident"));
    const Object ident = main_thread.attribute(Object::text("ident"));
    return Object::checked(PyObject_RichCompareBool(ident.get(), own.get(), Py_EQ)) != 0;
}

Object error_class(polyc_status status) {
    if (status == POLYC_INTERRUPTED) return Object::borrow(PyExc_KeyboardInterrupt);
    const char* name = status == POLYC_REFUSED       ? "RefusedError"
                       : status == POLYC_ENVIRONMENT ? "UnavailableError"
                                                     : "InternalError";
    return package().errors.attribute(Object::text(name));
}

}  // namespace

void start_package() {
    if (the_package != nullptr) return;
    the_package = new Package;
    the_package->type_names.resize(all_types().size());
    for (const TypeFacts& facts : all_types())
        the_package->type_names.at(facts.c_api) = Object::text(std::string(facts.numpy));
    // The child of a fork may have another main thread.
    pthread_atfork(nullptr, nullptr, [] { known_handler = nullptr; });
}

Package& package() {
    return *the_package;
}

void raise(const Object& exception) {
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception.get())), exception.get());
    throw Raised();
}

void raise_refusal(const char* format, ...) {
    std::va_list values;
    va_start(values, format);
    PyObject* const message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    raise(package().errors.call_method(Object::text("refusal"), Object::own(message)));
}

Object take_value_error() {
    if (PyErr_ExceptionMatches(PyExc_ValueError) == 0) throw;
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return Object::own(value);
}

void heed_ctrl_c() {
    Object handler = package().getsignal(package().sigint);
    if (handler.get() == known_handler || !is_main_thread()) return;
    polyc_stop_on_sigint(handler.is(package().signals.attribute(Object::text("default_int_handler"))) ? 1 : 0);
    PyObject* const earlier = std::exchange(known_handler, handler.release());
    Py_XDECREF(earlier);
}

void raise_status(polyc_status status) {
    const char* const text = polyc_last_error();
    const Object message =
        Object::own(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
    // Python has noted the signal too, and would raise a second exception for it.
    if (status == POLYC_INTERRUPTED && PyErr_CheckSignals() != 0) {
        if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) == 0) throw Raised();
        PyErr_Clear();
    }
    raise(error_class(status)(message));
}

}  // namespace polyc::python
