#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// swapcontext makes a system call for each switch, so x86-64 has a switch of its own.
#if defined(__x86_64__) && !defined(POLYC_PORTABLE_FIBERS)
#define POLYC_NATIVE_FIBERS
#else
#include <ucontext.h>
#endif

namespace polyc {

/// A function on a stack of its own, which can pause. Destroying a fiber abandons its frames without unwinding them.
class Fiber {
  public:
    /// `body` must not throw. When it returns the fiber pauses, and the next `resume` runs it again.
    /// The stack's pages are backed only once they are touched.
    Fiber(std::function<void()> body, std::size_t stack_bytes);
    ~Fiber();
    Fiber(const Fiber&) = delete;
    Fiber& operator=(const Fiber&) = delete;

    /// Runs the fiber until it pauses.
    void resume();
    /// Called on the fiber: returns from `resume`.
    void pause();

    bool is_on_stack(std::uintptr_t address, std::size_t bytes) const {
        const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(stack_);
        return offset < stack_bytes_ && bytes <= stack_bytes_ - offset;
    }

  private:
#ifdef POLYC_NATIVE_FIBERS
    using Registers = void*;  ///< The stack pointer; the others are on the stack.
#else
    using Registers = ucontext_t;
#endif

    [[noreturn]] static void start();
    void prepare_first_switch();
    static void switch_to(Registers& target, Registers& saved);
    void note_arrival(void* fake_stack);

    std::function<void()> body_;
    std::size_t stack_bytes_;
    std::byte* stack_;  ///< Its lowest address.
    Registers own_{};
    Registers caller_{};
    // AddressSanitizer must be told which stack a switch goes to.
    const void* caller_stack_ = nullptr;
    std::size_t caller_stack_bytes_ = 0;
};

}  // namespace polyc
