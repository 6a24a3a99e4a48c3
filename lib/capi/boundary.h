#pragma once

// What all functions of the C interface share: its handle, its values and its way of failing.

#include <polyc/function.h>
#include <polyc/polyc_c.h>

#include "ir/expr.h"
#include "support/guest.h"

struct polyc_function {  // NOLINT(readability-identifier-naming): the C header names it.
    polyc::Function function;
    std::vector<polyc::ArgumentInfo> arguments;
    std::string warnings;
    polyc::TypeNames types;
};

namespace polyc::capi {

/// For a catch block: sets this thread's last error.
polyc_status fail_with_current_exception() noexcept;

/// Keeps every exception on this side of the interface.
template <class Work>
polyc_status status_of(Work work) noexcept {
    try {
        work();
        return POLYC_OK;
    } catch (...) {
        return fail_with_current_exception();
    }
}

/// The same, for all that is not on the path of a launch.
template <class Work>
polyc_status guarded(Work work) noexcept {
    return status_of([&] { as_guest(work); });
}

/// Refuses a null pointer.
void require(const void* pointer, const char* name);

inline std::string text_or_empty(const char* text) {
    return text != nullptr ? text : "";
}

polyc_function* wrap_function(const Function& function, const TypeNames& types = {});
/// The trees that the parser gives for a schedule's arguments, one for each argument or keyword. Refuses one that is
/// nested more than `deepest` levels.
std::vector<Expr> read_literals(const polyc_literal* literals, std::size_t count, std::size_t deepest);
Device to_device(std::int32_t device);
Arguments to_arguments(const polyc_function* function, const polyc_value* values, std::size_t count);

}  // namespace polyc::capi
