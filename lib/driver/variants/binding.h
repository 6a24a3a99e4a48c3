#pragma once

// Matches a call's arguments to a kernel's, and checks what compiling cannot know.

#include <polyc/function.h>

#include "driver/variants/layout.h"
#include "driver/variants/schedules.h"
#include "ir/index_math.h"

namespace polyc::driver {

struct Binding {
    /// Of the arrays that were passed.
    std::map<std::string, Layout> layouts;
    /// From each input that was passed as the same tensor as an output, to that output.
    std::map<std::string, std::string> aliases;
    /// Those that were passed, or that the shapes give.
    Scalars scalars;
    /// Those that were asked for, and then those of the arrays.
    std::vector<std::pair<std::string, Type>> types;
    /// `emu` and `ref` stand in for a GPU.
    Target target;

    /// The scalars that are integers.
    ir::Values sizes() const;
};

/// Refuses an unknown name, an array for a scalar and the reverse, and a wrong number of axes.
Binding bind(const ir::Kernel& kernel, const Arguments& arguments, const TypeNames& types, Target target = {});

/// Any of the call's pointers into GPU memory, or null.
const void* device_pointer_in(const Arguments& arguments);

/// With no data to take it from, a type variable that lists its types gets the first of them.
TypeNames with_default_types(const ir::Kernel& kernel, TypeNames types);

/// Adds the scalars that the kernel fixes, and then those that shapes and formulas give.
void infer_scalars(const ir::Kernel& kernel, Binding& binding);

/// What is wrong with the scalars that are known: the first assumption or fixed value that they break.
std::optional<Diagnostic> broken_assumption(const ir::Kernel& kernel, const Binding& binding);

/// Refuses if a size has no value, and with `needs_data` if any other scalar has none.
void require_scalars(const ir::Kernel& kernel, const Binding& binding, bool needs_data);

/// The shape that an array must have. Refuses one that was passed with another.
std::vector<std::int64_t> required_shape(const ir::Variable& array, const Binding& binding);

/// That of a tensor for it: with its batch axes spelt out, as those of the arrays that were passed are, and as a flat
/// buffer if its strides are declared.
std::vector<std::int64_t> tensor_shape(const ir::Kernel& kernel, const ir::Variable& array, const Binding& binding);

}  // namespace polyc::driver
