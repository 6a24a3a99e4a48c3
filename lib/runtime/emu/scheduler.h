#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/emu/memory.h"
#include "support/fiber.h"

namespace polyc::runtime::emu {

enum class Order { Upward, Downward };

/// What follows the asynchronous operations of a launch. Each call may throw a fault.
class Observer {
  public:
    virtual ~Observer() = default;
    /// Only for a thread that has called `watch_stack`.
    virtual void touch_stack(const void* address, std::size_t bytes, AccessKind kind) = 0;
    virtual void end_thread() = 0;
    virtual void end_block() = 0;
};

/// Runs the threads of one launch, one at a time. Each goes on until it must wait for others, or exits.
class Scheduler {
  public:
    Scheduler(const Module& module, const std::string& source, const EntryPoint& entry, const Launch& launch,
              std::span<const Buffer> buffers, Order order);

    /// Throws the first fault.
    void run(Observer& observer);

    // The rest is for the running thread, on its fiber.

    void access(const void* pointer, std::size_t bytes, std::size_t alignment, AccessKind kind) {
        const auto address = reinterpret_cast<std::uintptr_t>(pointer);
        if (!running_->fiber->is_on_stack(address, bytes)) {
            memory_.access(address, bytes, alignment, kind);
        } else if (running_->is_stack_watched) {
            observer_->touch_stack(pointer, bytes, kind);
        }
    }
    void* shared(const SharedDeclaration& declaration) { return memory_.shared(declaration); }
    void barrier(const void* call_site, int line);
    std::uint64_t shuffle(unsigned mask, std::uint64_t value, unsigned source_lane);
    [[noreturn]] void fail_at_line(const char* fault, int line) const;

    Timeline& timeline() { return timeline_; }
    AddressSpace& memory() { return memory_; }
    unsigned running_thread() const { return running_->number; }
    bool has_exited(unsigned thread) const { return threads_[thread].state == State::Exited; }
    std::string describe(unsigned thread) const { return timeline_.describe(timeline_.now_in(thread)); }
    /// Throws a fault whose text goes on from the name of the running thread.
    [[noreturn]] void fail(const std::string& fault) const;

    /// Until another thread wakes this one. If none does, `reason` says what it waits for, as in "waits for...".
    void sleep(const std::function<std::string()>& reason);
    void wake(unsigned thread);

    void watch_stack() { running_->is_stack_watched = true; }
    /// How many bytes below the top of a thread's stack this lies.
    std::size_t stack_depth(unsigned thread, const void* pointer) const {
        return threads_[thread].stack_top - reinterpret_cast<std::uintptr_t>(pointer);
    }

    /// Makes `run` throw this once the thread stops.
    void set_fault(std::exception_ptr fault) { fault_ = std::move(fault); }
    [[noreturn]] void stop_thread();

  private:
    enum class State { Ready, AtShuffle, AtBarrier, Asleep, Exited };

    struct Thread {
        unsigned number = 0;
        Index3 index{};
        State state = State::Ready;
        Fiber* fiber = nullptr;  ///< Only while it has started and not exited.
        std::uintptr_t stack_top = 0;
        bool is_stack_watched = false;
        const std::function<std::string()>* reason = nullptr;  ///< Only while it is asleep.
        const void* barrier_site = nullptr;
        int barrier_line = 0;
        unsigned shuffle_mask = 0;
        unsigned source_lane = 0;
        std::uint64_t offered = 0;
        std::uint64_t received = 0;
    };
    using Warp = std::span<Thread>;

    /// Which of `count` things has the turn.
    std::uint64_t in_order(std::uint64_t turn, std::uint64_t count) const {
        return order_ == Order::Upward ? turn : count - 1 - turn;
    }
    /// And the rest of its cluster.
    void run_block(const Index3& block);
    void run_warp(Warp warp);
    void resume(Thread& thread);
    Fiber* idle_fiber();
    void wait(State state);
    static bool complete_shuffles(Warp warp);
    static unsigned absent_lanes(Warp warp, unsigned mask);
    [[noreturn]] void fail_shuffle(Warp warp, const Thread& waiting) const;
    [[noreturn]] void fail_deadlock() const;
    void require_convergence(std::span<const Thread> block) const;
    bool pass_barrier();
    bool pass_barriers_in_cluster();
    std::string describe(const Thread& thread) const { return describe(thread.number); }
    std::string describe_state(const Thread& thread) const;

    const Module* module_;
    const std::string* source_;
    Launch launch_;
    Order order_;
    unsigned cluster_blocks_;
    Index3 first_block_{};  ///< Of the running cluster.
    Timeline timeline_;
    AddressSpace memory_;
    std::vector<Thread> threads_;
    Thread* running_ = nullptr;
    Observer* observer_ = nullptr;
    unsigned sleepers_ = 0;
    bool has_woken_ = false;
    std::vector<std::unique_ptr<Fiber>> fibers_;
    /// A thread that exits hands its fiber on, so a kernel with no barriers or shuffles needs only one.
    std::vector<Fiber*> idle_fibers_;
    std::exception_ptr fault_;
};

}  // namespace polyc::runtime::emu
