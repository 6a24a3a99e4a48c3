#pragma once

// Python's objects, through the stable ABI of CPython 3.9. All of this needs the GIL.

#include <Python.h>

#include <cstdint>
#include <string>
#include <utility>

namespace polyc::python {

/// Python has an exception set, which the module's function returns to it.
struct Raised {};

/// A reference to an object, or to nothing.
class Object {
  public:
    Object() = default;
    /// Of the result of a function that gives a new reference, or null with an exception.
    static Object own(PyObject* object) {
        if (object == nullptr) throw Raised();
        return Object(object);
    }
    static Object borrow(PyObject* object) {
        Py_XINCREF(object);
        return Object(object);
    }
    static Object none() { return borrow(Py_None); }
    static Object integer(std::int64_t value) { return own(PyLong_FromLongLong(value)); }
    static Object text(const std::string& value) { return own(PyUnicode_InternFromString(value.c_str())); }

    Object(const Object& other) : object_(other.object_) { Py_XINCREF(object_); }
    Object(Object&& other) noexcept : object_(other.release()) {}
    Object& operator=(Object other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Object() {
        // When Python exits it unwinds the stacks of its daemon threads, which then do not have the GIL.
        if (object_ != nullptr && Py_IsInitialized() != 0) Py_DECREF(object_);
    }

    PyObject* get() const { return object_; }
    PyObject* release() { return std::exchange(object_, nullptr); }
    explicit operator bool() const { return object_ != nullptr; }
    bool is(const Object& other) const { return object_ == other.object_; }
    bool is_none() const { return object_ == Py_None; }

    Object attribute(const Object& name) const { return own(PyObject_GetAttr(object_, name.get())); }
    bool has_attribute(const Object& name) const { return PyObject_HasAttr(object_, name.get()) != 0; }
    Object operator()() const { return own(PyObject_CallObject(object_, nullptr)); }
    template <class... Objects>
    Object operator()(const Objects&... arguments) const {
        return own(PyObject_CallFunctionObjArgs(object_, arguments.get()..., nullptr));
    }
    template <class... Objects>
    Object call_method(const Object& name, const Objects&... arguments) const {
        return own(PyObject_CallMethodObjArgs(object_, name.get(), arguments.get()..., nullptr));
    }

    // Of a tuple.
    Py_ssize_t size() const { return checked(PyTuple_Size(object_)); }
    Object operator[](Py_ssize_t index) const {
        PyObject* item = PyTuple_GetItem(object_, index);
        if (item == nullptr) throw Raised();
        return borrow(item);
    }

    bool to_bool() const { return object_ != Py_False && checked(PyObject_IsTrue(object_)) != 0; }
    std::int64_t to_integer() const { return checked(PyLong_AsLongLong(object_)); }
    void* to_address() const {
        void* address = PyLong_AsVoidPtr(object_);
        if (address == nullptr && PyErr_Occurred() != nullptr) throw Raised();
        return address;
    }
    /// Of bytes, or null for None. It lasts as long as the object.
    const char* to_c_text() const {
        if (is_none()) return nullptr;
        const char* text = PyBytes_AsString(object_);
        if (text == nullptr) throw Raised();
        return text;
    }

    /// The result of a function that gives -1 with an exception.
    template <class Number>
    static Number checked(Number result) {
        if (result == -1 && PyErr_Occurred() != nullptr) throw Raised();
        return result;
    }

  private:
    explicit Object(PyObject* object) : object_(object) {}
    PyObject* object_ = nullptr;
};

/// `make(i)` gives each item.
template <class Make>
Object make_tuple(std::size_t size, const Make& make) {
    Object tuple = Object::own(PyTuple_New(static_cast<Py_ssize_t>(size)));
    for (std::size_t i = 0; i < size; ++i) PyTuple_SetItem(tuple.get(), static_cast<Py_ssize_t>(i), make(i).release());
    return tuple;
}

}  // namespace polyc::python
