#pragma once

#include "python/package.h"

#include <map>
#include <memory>
#include <memory_resource>
#include <optional>

namespace polyc::python {

/// An array that a call lacks.
struct NewArray {
    std::size_t position;
    Object type_name;
    Object shape;
    /// What `Framework.allocator` has given for it, once a call has asked.
    Object allocator;
};

/// A polyc_function, which Python holds as a capsule, with what each call needs to know of its arguments.
struct Handle {
    struct Slot {
        Object name;
        bool is_array = false;
        bool is_output = false;
        std::size_t rank = 0;
        /// Of an array, once a call has left it out.
        std::optional<bool> starts_cleared;
    };

    polyc_function* function = nullptr;
    std::vector<Slot> slots;
    std::size_t array_count = 0;
    std::vector<Object> outputs;
    /// A dictionary from each slot's name to its position.
    Object positions;
    /// By all of a call that they can follow from.
    std::map<std::pmr::vector<std::int64_t>, std::shared_ptr<std::vector<NewArray>>> new_arrays;

    /// The capsule owns `function`.
    static Object wrap(polyc_function* function);
    static Handle& in(const Object& capsule);
};

/// The capsule of what `create(parameters..., &result)` makes.
template <class Create, class... Parameters>
Object handle_from(Create create, Parameters... parameters) {
    polyc_function* function = nullptr;
    heed_ctrl_c();
    run_unlocked(create, parameters..., &function);
    return Handle::wrap(function);
}

}  // namespace polyc::python
