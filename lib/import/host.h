#pragma once

// What the C around a region has to do to launch its kernel in its place.

#include "import/c_tree.h"

namespace polyc::import {

/// C that is evaluated where the region starts.
struct HostValue {
    enum class Kind {
        Unknown,  ///< C cannot spell it, so the kernel cannot be launched from there.
        Value,    ///< A number. If the kernel writes the argument, it is assigned to afterwards.
        Object,   ///< A scalar that a pointer may reach.
        Array,    ///< An array whose extents are those of its memory.
        Pointer,  ///< To the first cell. Only the cells that the kernel touches need exist.
        Extent,   ///< Of an array. It has no text, since any that holds the kernel's subscripts will do.
        Derived,  ///< A `size`, which the launch works out.
    };

    Kind kind = Kind::Unknown;
    std::string text;
    std::vector<Id> variables;  ///< Those that the text names.
    int pointer_axes = 0;       ///< How many leading subscripts pick a pointer to the rest, as one does in `int**`.
};

}  // namespace polyc::import
