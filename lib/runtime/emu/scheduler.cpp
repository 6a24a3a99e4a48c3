#include "runtime/emu/scheduler.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/emu/build.h"
#include "runtime/emu/source.h"
#include "support/diagnostics.h"
#include "support/interruption.h"

namespace polyc::runtime::emu {
namespace {

bool has_lane(unsigned mask, unsigned lane) {
    return lane < warp_size && ((mask >> lane) & 1U) != 0;
}

std::uint64_t volume(const Dim3& box) {
    return std::uint64_t{box[0]} * box[1] * box[2];
}

}  // namespace

Scheduler::Scheduler(const Module& module, const std::string& source, const EntryPoint& entry, const Launch& launch,
                     std::span<const Buffer> buffers, Order order)
    : module_(&module),
      source_(&source),
      launch_(launch),
      order_(order),
      cluster_blocks_(cluster_blocks(source, entry.name)),
      timeline_(entry.block, cluster_blocks_, module.has_async_shim),
      memory_(module, buffers, entry.dynamic_shared_bytes, timeline_),
      threads_(timeline_.thread_count()) {
    if (launch.grid[0] % cluster_blocks_ != 0 || (cluster_blocks_ > 1 && volume(entry.block) % warp_size != 0))
        fail_internal(cat("'{}' has clusters, so it needs whole ones along x, and blocks of whole warps", entry.name));
    for (unsigned number = 0; number < threads_.size(); ++number)
        threads_[number] = {.number = number, .index = position_in(entry.block, number % volume(entry.block))};
    *module.builtins.block_size = {entry.block[0], entry.block[1], entry.block[2]};
    *module.builtins.grid_size = {launch.grid[0], launch.grid[1], launch.grid[2]};
}

void Scheduler::run(Observer& observer) {
    observer_ = &observer;
    const std::uint64_t clusters = volume(launch_.grid) / cluster_blocks_;
    for (std::uint64_t turn = 0; turn < clusters; ++turn)
        run_block(position_in(launch_.grid, in_order(turn, clusters) * cluster_blocks_));
}

void Scheduler::run_block(const Index3& block) {
    check_interruption();
    first_block_ = block;
    timeline_.begin_block(block);
    memory_.begin_block();
    const std::size_t warps = (threads_.size() + warp_size - 1) / warp_size;
    do {
        for (auto& thread : threads_) thread.state = State::Ready;
        do {
            for (std::size_t turn = 0; turn < warps; ++turn) {
                const std::size_t first = in_order(turn, warps) * warp_size;
                run_warp(Warp(threads_).subspan(first, std::min<std::size_t>(warp_size, threads_.size() - first)));
            }
        } while (std::exchange(has_woken_, false) || pass_barriers_in_cluster());
        if (sleepers_ > 0) fail_deadlock();
    } while (pass_barrier());
    observer_->end_block();
}

/// Until each of its threads has waited for more than a shuffle, or has exited.
void Scheduler::run_warp(Warp warp) {
    for (;;) {
        for (std::size_t turn = 0; turn < warp.size(); ++turn) {
            Thread& thread = warp[in_order(turn, warp.size())];
            if (thread.state == State::Ready) resume(thread);
        }
        const auto waiting = std::ranges::find(warp, State::AtShuffle, &Thread::state);
        if (waiting == warp.end()) return;
        if (complete_shuffles(warp)) continue;
        const auto may_come = [](const Thread& lane) {
            return lane.state == State::Asleep || lane.state == State::Ready;
        };
        if (std::ranges::any_of(warp, may_come)) return;
        fail_shuffle(warp, *waiting);
    }
}

void Scheduler::resume(Thread& thread) {
    if (thread.fiber == nullptr) thread.fiber = idle_fiber();
    running_ = &thread;
    *module_->builtins.thread_index = thread.index;
    timeline_.switch_to(thread.number);
    *module_->builtins.block_index = {first_block_.x + timeline_.rank(), first_block_.y, first_block_.z};
    thread.fiber->resume();
    if (fault_) std::rethrow_exception(fault_);
    if (thread.state != State::Exited) return;
    idle_fibers_.push_back(thread.fiber);
    thread.fiber = nullptr;
    thread.is_stack_watched = false;
    observer_->end_thread();
}

Fiber* Scheduler::idle_fiber() {
    if (idle_fibers_.empty()) {
        fibers_.push_back(std::make_unique<Fiber>(
            [this] {
                running_->stack_top = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
                module_->run(launch_.entry, launch_.arguments);
                running_->state = State::Exited;
            },
            thread_stack_bytes));
        return fibers_.back().get();
    }
    Fiber* fiber = idle_fibers_.back();
    idle_fibers_.pop_back();
    return fiber;
}

void Scheduler::wait(State state) {
    running_->state = state;
    running_->fiber->pause();
}

void Scheduler::sleep(const std::function<std::string()>& reason) {
    running_->reason = &reason;
    ++sleepers_;
    wait(State::Asleep);
}

void Scheduler::wake(unsigned thread) {
    threads_[thread].state = State::Ready;
    --sleepers_;
    has_woken_ = true;
}

void Scheduler::fail_deadlock() const {
    std::vector<std::string> states;
    for (const auto& thread : threads_) states.push_back(describe_state(thread));
    std::vector<std::string> parts;
    for (const auto& thread : threads_) {
        const std::string& state = states[thread.number];
        if (&*std::ranges::find(states, state) != &state) continue;
        const auto others = std::ranges::count(states, state) - 1;
        parts.push_back(cat("{}{} {}", describe(thread), others > 0 ? cat(", like {} more,", others) : "", state));
    }
    fail_internal(cat("{}: a deadlock", join(parts, "; ")));
}

void Scheduler::fail(const std::string& fault) const {
    fail_internal(cat("{} {}", describe(*running_), fault));
}

void Scheduler::stop_thread() {
    for (;;) running_->fiber->pause();
}

void Scheduler::fail_at_line(const char* fault, int line) const {
    fail_internal(cat("{} {} at {}", describe(*running_), fault, quote_line(*source_, line)));
}

void Scheduler::barrier(const void* call_site, int line) {
    running_->barrier_site = call_site;
    running_->barrier_line = line;
    wait(State::AtBarrier);
}

void Scheduler::require_convergence(std::span<const Thread> block) const {
    const Thread& first = block.front();
    for (const auto& thread : block) {
        if (thread.state != first.state ||
            (first.state == State::AtBarrier && thread.barrier_site != first.barrier_site))
            fail_internal(cat("{} {}, but {} {}: a divergent barrier", describe(first), describe_state(first),
                              describe(thread), describe_state(thread)));
    }
}

/// Returns false if the block has ended instead.
bool Scheduler::pass_barrier() {
    require_convergence(threads_);
    timeline_.pass_barrier();
    return threads_.front().state == State::AtBarrier;
}

/// Each block has barriers of its own. Only one goes on, so that it gets as far ahead of the others as it can.
bool Scheduler::pass_barriers_in_cluster() {
    for (unsigned turn = 0; cluster_blocks_ > 1 && turn < cluster_blocks_; ++turn) {
        const unsigned size = timeline_.block_threads();
        const auto block = std::span(threads_).subspan(in_order(turn, cluster_blocks_) * size, size);
        const auto is_in = [&](State state) { return std::ranges::find(block, state, &Thread::state) != block.end(); };
        if (!is_in(State::AtBarrier) || is_in(State::Asleep)) continue;
        require_convergence(block);
        std::vector<unsigned> numbers;
        for (auto& thread : block) {
            thread.state = State::Ready;
            numbers.push_back(thread.number);
        }
        timeline_.synchronize(numbers);
        return true;
    }
    return false;
}

std::uint64_t Scheduler::shuffle(unsigned mask, std::uint64_t value, unsigned source_lane) {
    Thread& thread = *running_;
    if (!has_lane(mask, thread.number % warp_size))
        fail_internal(cat("{} shuffles with the mask {:#010x}, which lacks its own lane", describe(thread), mask));
    if (!has_lane(mask, source_lane))
        fail_internal(
            cat("{} shuffles from lane {}, which is outside the mask {:#010x}", describe(thread), source_lane, mask));
    thread.shuffle_mask = mask;
    thread.source_lane = source_lane;
    thread.offered = value;
    wait(State::AtShuffle);
    return thread.received;
}

/// The lanes of `mask` that are not waiting at a shuffle with that mask.
unsigned Scheduler::absent_lanes(Warp warp, unsigned mask) {
    unsigned absent = mask;
    for (unsigned lane = 0; lane < warp.size(); ++lane)
        if (warp[lane].state == State::AtShuffle && warp[lane].shuffle_mask == mask) absent &= ~(1U << lane);
    return absent;
}

/// Returns whether any had all of its lanes.
bool Scheduler::complete_shuffles(Warp warp) {
    bool completed = false;
    for (const auto& waiting : warp) {
        if (waiting.state != State::AtShuffle || absent_lanes(warp, waiting.shuffle_mask) != 0) continue;
        for (unsigned lane = 0; lane < warp.size(); ++lane) {
            if (!has_lane(waiting.shuffle_mask, lane)) continue;
            warp[lane].received = warp[warp[lane].source_lane].offered;
            warp[lane].state = State::Ready;
        }
        completed = true;
    }
    return completed;
}

void Scheduler::fail_shuffle(Warp warp, const Thread& waiting) const {
    const auto lane = static_cast<unsigned>(std::countr_zero(absent_lanes(warp, waiting.shuffle_mask)));
    fail_internal(cat("{} {}, but lane {} {}", describe(waiting), describe_state(waiting), lane,
                      lane < warp.size() ? describe_state(warp[lane]) : "does not exist"));
}

std::string Scheduler::describe_state(const Thread& thread) const {
    if (thread.state == State::AtBarrier) return "waits at the barrier at " + quote_line(*source_, thread.barrier_line);
    if (thread.state == State::AtShuffle) return cat("waits at a shuffle with the mask {:#010x}", thread.shuffle_mask);
    return thread.state == State::Asleep ? (*thread.reason)() : "has exited";
}

}  // namespace polyc::runtime::emu
