#include "support/fiber.h"

#include <sys/mman.h>

#include "support/diagnostics.h"

// Null unless the process runs under AddressSanitizer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}
// NOLINTEND(readability-identifier-naming)

#ifdef POLYC_NATIVE_FIBERS
/// Pushes the registers that a callee must keep, changes stacks, and pops those that the other side pushed.
extern "C" void polyc_switch_stack(void* target, void** saved);
asm(R"(
    .pushsection .text
    .globl polyc_switch_stack
    .hidden polyc_switch_stack
    .type polyc_switch_stack, @function
polyc_switch_stack:
    pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
    movq %rsp, (%rsi)
    movq %rdi, %rsp
    popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
    ret
    .size polyc_switch_stack, . - polyc_switch_stack
    .popsection
)");
#endif

namespace polyc {
namespace {

/// A whole number of pages, whatever their size.
constexpr std::size_t guard_bytes = std::size_t{64} << 10U;

/// How `start` learns which fiber it is.
thread_local Fiber* resumed_fiber = nullptr;

std::byte* map_stack(std::size_t stack_bytes) {
    const std::size_t bytes = guard_bytes + stack_bytes;
    void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping != MAP_FAILED) {
        if (mprotect(mapping, guard_bytes, PROT_NONE) == 0) return static_cast<std::byte*>(mapping) + guard_bytes;
        munmap(mapping, bytes);
    }
    fail_environment("out of memory for a stack");
}

}  // namespace

#ifdef POLYC_NATIVE_FIBERS

void Fiber::prepare_first_switch() {
    // From the top: a null return address that ends backtraces, where the switch returns to, and six registers.
    auto* top = reinterpret_cast<std::uintptr_t*>(stack_ + stack_bytes_);
    top[-2] = reinterpret_cast<std::uintptr_t>(&start);
    own_ = top - 8;
}

void Fiber::switch_to(Registers& target, Registers& saved) {
    polyc_switch_stack(target, &saved);
}

#else

void Fiber::prepare_first_switch() {
    getcontext(&own_);
    own_.uc_stack.ss_sp = stack_;
    own_.uc_stack.ss_size = stack_bytes_;
    makecontext(&own_, &start, 0);
}

void Fiber::switch_to(Registers& target, Registers& saved) {
    swapcontext(&saved, &target);
}

#endif

Fiber::Fiber(std::function<void()> body, std::size_t stack_bytes)
    : body_(std::move(body)), stack_bytes_(stack_bytes), stack_(map_stack(stack_bytes)) {
    prepare_first_switch();
}

Fiber::~Fiber() {
    // The red zones of abandoned frames would otherwise haunt whatever is mapped here next.
    if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack_, stack_bytes_);
    munmap(stack_ - guard_bytes, guard_bytes + stack_bytes_);
}

void Fiber::start() {
    Fiber& self = *resumed_fiber;
    self.note_arrival(nullptr);
    for (;;) {
        self.body_();
        self.pause();
    }
}

void Fiber::resume() {
    resumed_fiber = this;
    void* fake_stack = nullptr;
    if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(&fake_stack, stack_, stack_bytes_);
    switch_to(own_, caller_);
    if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void Fiber::pause() {
    void* fake_stack = nullptr;
    if (__sanitizer_start_switch_fiber != nullptr)
        __sanitizer_start_switch_fiber(&fake_stack, caller_stack_, caller_stack_bytes_);
    switch_to(caller_, own_);
    note_arrival(fake_stack);
}

void Fiber::note_arrival(void* fake_stack) {
    if (__sanitizer_finish_switch_fiber != nullptr)
        __sanitizer_finish_switch_fiber(fake_stack, &caller_stack_, &caller_stack_bytes_);
}

}  // namespace polyc
