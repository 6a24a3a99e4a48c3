#pragma once

// The path of each call, which must not take much longer than the launch's few microseconds.

#include "python/arrays.h"
#include "python/handle.h"

namespace polyc::python {

/// Of a bool, an int that fits 64 bits or a float. Nothing for any other object.
std::optional<polyc_value> plain_number(const Object& number);

/// The arguments of one call, as the C interface takes them.
class Call {
  public:
    /// An array that the call lacks.
    struct NewArray {
        std::size_t position;
        Object type_name;
        Object shape;
    };

    /// `caller` is a `Caller` of _caller.py, and `arguments` a dictionary. Refuses arrays that are in different places.
    Call(Object caller, Object arguments);

    const polyc_function* function() const { return handle_.function; }
    const polyc_value* values() const { return values_.data(); }
    std::size_t count() const { return values_.size(); }
    Object name(std::size_t position) const { return handle_.slots[position].name; }
    /// The GPU of its arrays, if it has any.
    std::optional<int> gpu() const;

    /// Refuses an input among them.
    std::vector<NewArray> lacking();
    /// Runs it where its arrays are. Those that it lacks are allocated and added to the dictionary. Returns its output,
    /// or a tuple of them.
    Object complete();

  private:
    void add_scalar(std::size_t position, const Object& value);
    void add_array(std::size_t position, const Object& value);
    void allocate(const NewArray& array);
    void run(const Object& device, void* stream) const;
    Object outputs() const;

    Object caller_;
    Object arguments_;
    Object capsule_;
    Handle& handle_;
    std::vector<polyc_value> values_;
    /// What the values point to.
    std::vector<Array> arrays_;
    std::vector<std::unique_ptr<double[]>> complex_numbers_;
    Object first_array_;
    std::size_t first_position_ = 0;
};

}  // namespace polyc::python
