#include "support/deep_stack.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <utility>

#include "support/fiber.h"

namespace polyc {
namespace {

/// A thread with the usual 8 MiB keeps its own stack.
constexpr std::size_t least_room = std::size_t{6} << 20U;
constexpr std::size_t borrowed_bytes = std::size_t{16} << 20U;

struct StackBounds {
    std::uintptr_t lowest = 0;
    std::size_t bytes = 0;
};

StackBounds bounds_of_this_thread() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
    void* lowest = nullptr;
    std::size_t bytes = 0;
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
    return {reinterpret_cast<std::uintptr_t>(lowest), bytes};
}

struct SpareStack {
    const std::function<void()>* work = nullptr;
    std::exception_ptr failure;
    Fiber fiber{[this] { run(); }, borrowed_bytes};

    void run() noexcept {
        try {
            (*work)();
        } catch (...) {
            failure = std::current_exception();
        }
    }
};

/// Mapping a stack takes longer than a launch, so they are kept.
std::array<std::atomic<SpareStack*>, 64> spare_stacks;
thread_local bool is_on_borrowed_stack = false;

std::unique_ptr<SpareStack> take_spare_stack() {
    for (auto& slot : spare_stacks)
        if (SpareStack* stack = slot.load() != nullptr ? slot.exchange(nullptr) : nullptr)
            return std::unique_ptr<SpareStack>(stack);
    return std::make_unique<SpareStack>();
}

void keep_spare_stack(SpareStack* stack) {
    for (auto& slot : spare_stacks)
        if (SpareStack* none = nullptr; slot.compare_exchange_strong(none, stack)) return;
    delete stack;
}

}  // namespace

bool has_deep_stack() {
    thread_local const StackBounds own = bounds_of_this_thread();
    // It is out of those bounds on a coroutine of the host's, whose room is not known.
    const std::uintptr_t room = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - own.lowest;
    return (room >= least_room && room < own.bytes) || is_on_borrowed_stack;
}

void borrow_deep_stack(const std::function<void()>& work) {
    auto stack = take_spare_stack();
    stack->work = &work;
    is_on_borrowed_stack = true;
    stack->fiber.resume();
    is_on_borrowed_stack = false;
    const std::exception_ptr failure = std::exchange(stack->failure, nullptr);
    keep_spare_stack(stack.release());
    if (failure) std::rethrow_exception(failure);
}

}  // namespace polyc
