#pragma once

// The path of each call, which must not take much longer than the launch's few microseconds.

#include "python/arrays.h"
#include "python/handle.h"

#include <array>

namespace polyc::python {

/// Of a bool, an int that fits 64 bits or a float. Nothing for any other object.
std::optional<polyc_value> plain_number(const Object& number);

/// The arguments of one call, as the C interface takes them.
class Call {
  public:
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
    /// Tells the caller if an array has `requires_grad`.
    void look_for_gradients() const;

  private:
    void add_scalar(std::size_t position, const Object& value);
    void add_array(std::size_t position, const Object& value);
    std::shared_ptr<std::vector<NewArray>> remembered_lacking();
    /// `is_current` says whether the arrays are on the CPU, or on their framework's current GPU.
    void allocate(NewArray& array, bool is_current);
    void run(const Object& device, void* stream) const;
    Object outputs() const;

    Object caller_;
    Object arguments_;
    Object capsule_;
    Handle& handle_;
    /// The heap would take a tenth of a launch's time.
    std::array<std::byte, 2048> room_;
    std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
    std::pmr::vector<polyc_value> values_;
    /// What the values point to.
    std::pmr::vector<Array> arrays_{&memory_};
    std::size_t first_position_ = 0;
};

}  // namespace polyc::python
