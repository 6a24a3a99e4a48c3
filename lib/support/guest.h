#pragma once

// polyc runs in other people's processes, which fork, have small stacks and get signals. Each public entry point does
// its work through one of these. They nest, and an inner one costs next to nothing.

#include <memory>
#include <utility>

#include "support/deep_stack.h"
#include "support/fork_guard.h"
#include "support/interruption.h"

namespace polyc {

/// Returns `work()`, which has a deep stack and is not cut short by a fork. It makes no system call.
template <class Work>
auto as_brief_guest(const Work& work) -> decltype(work()) {
    const ForkGuard guard;
    return with_deep_stack(work);
}

/// The same for work that may take long, which Ctrl-C can then end.
template <class Work>
auto as_guest(const Work& work) -> decltype(work()) {
    const SigintWatch watch;
    return as_brief_guest(work);
}

/// The same pointer, for the host to keep. Destroying expressions recurses and destroying sets takes a lock, so the
/// last copy lets go as a guest.
template <class Object>
std::shared_ptr<Object> for_host(std::shared_ptr<Object> object) {
    Object* const address = object.get();
    auto* const held = new std::shared_ptr<Object>(std::move(object));
    return {address, [held](Object* /*address*/) {
                try {
                    as_brief_guest([held] { delete held; });
                } catch (const std::exception&) {
                    // With no memory for a stack, a leak is the lesser harm.
                }
            }};
}

}  // namespace polyc
