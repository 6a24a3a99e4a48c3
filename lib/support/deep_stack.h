#pragma once

// The passes recurse over expressions, which takes megabytes at the limits. The caller's thread may have far less.

#include <functional>
#include <optional>
#include <type_traits>

namespace polyc {

/// Whether the stack that this thread is on has room for any work of polyc's.
bool has_deep_stack();
/// Runs `work` in this thread, on another stack, and passes its exception on.
void borrow_deep_stack(const std::function<void()>& work);

/// Returns `work()`, which has a deep stack.
template <class Work>
auto with_deep_stack(const Work& work) -> decltype(work()) {
    if (has_deep_stack()) return work();
    if constexpr (std::is_void_v<decltype(work())>) {
        borrow_deep_stack(std::cref(work));
    } else {
        std::optional<decltype(work())> result;
        borrow_deep_stack([&] { result.emplace(work()); });
        return std::move(*result);
    }
}

}  // namespace polyc
