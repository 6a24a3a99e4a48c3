#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/emu/abi.h"
#include "runtime/emu/async/sizes.h"
#include "runtime/launch.h"

namespace polyc::runtime::emu {

/// Who did something and when: `tick * max_agents + agent`. The agents are a block's threads, and then its mbarriers.
/// With the top bit set it is the number of an asynchronous operation instead. Zero is nobody, never.
using Moment = std::uint64_t;

/// For each agent, the latest of its moments that are known to be past. It may end before the last agent.
using Times = std::vector<Moment>;
/// Threads that have learnt the same share one. Null knows nothing.
using Clock = std::shared_ptr<const Times>;

/// An mbarrier counts as an operation that writes its cells and never ends.
enum class OperationKind { Copy, BoxLoad, BoxStore, Product, Mbarrier };

/// The position of the `number`th cell of a box, with x running fastest.
Index3 position_in(const Dim3& box, std::uint64_t number);

/// Which moments of a launch a GPU would keep in order. Blocks run one after another here, and each start of a block
/// and each `__syncthreads()` begins an epoch. Within an epoch, vector clocks follow the other barriers.
/// A cluster counts as one block, whose threads are numbered through, and in which `__syncthreads()` is such another.
class Timeline {
  public:
    Timeline(const Dim3& block_size, unsigned cluster_blocks, bool has_partial_barriers);

    /// Whether some barriers may order only some of a block's threads.
    bool has_partial_barriers() const { return has_partial_barriers_; }
    unsigned thread_count() const { return static_cast<unsigned>(clocks_.size()); }
    unsigned block_threads() const { return block_size_[0] * block_size_[1] * block_size_[2]; }
    /// The place of the running thread's block in its cluster.
    unsigned rank() const { return static_cast<unsigned>(self_ % max_agents) / block_threads(); }

    void begin_block(const Index3& block);
    void pass_barrier() { now_ = epoch_start_ = tick_ += max_agents; }
    void switch_to(unsigned thread) {
        now_ = tick_ + thread;
        self_ = thread;
    }

    /// That of the running thread, or the operation that it acts for.
    Moment now() const { return now_; }
    /// That of another agent of this block.
    Moment now_in(unsigned agent) const { return tick_ + agent; }
    bool is_in_this_block(Moment moment) const {
        return moment >= (is_operation(moment) ? first_operation_ : block_start_);
    }
    /// Whether a moment of this block may come after the present one on a GPU.
    bool is_unordered_in_block(Moment moment) const { return moment >= epoch_start_ && !is_past(moment); }

    /// These threads pass a barrier together.
    void synchronize(std::span<const unsigned> threads);
    /// Adds the past of the running thread to `times`.
    void release(Times& times);
    /// Adds the present of an mbarrier to `times`, and returns it.
    Moment mark(Times& times, unsigned agent);
    void acquire(const Clock& clock);

    void fence_proxy();
    /// Whether the present operation reads through the asynchronous proxy, and no fence lets it see this write.
    bool lacks_fence_after(Moment written) const;

    static bool is_operation(Moment moment) { return moment >= operation_bit; }
    /// The running thread starts it. A product ends once for each of its warps, and any other operation once.
    Moment begin_operation(OperationKind kind);
    void end_operation(Moment operation, Moment end);
    bool is_in_flight(Moment moment) const;
    bool is_a(OperationKind kind, Moment moment) const;
    /// Until the next `switch_to`, accesses are the operation's. They follow what the running thread has seen.
    void act_for(Moment operation) { now_ = operation; }
    /// Likewise, but they follow only what every thread of a warpgroup has seen.
    void act_for_group(Moment operation, unsigned first_thread);

    /// Such as "thread (3,0,0) of block (1,0,0)", or "a box load by" that.
    std::string describe(Moment moment) const;

  private:
    static constexpr Moment max_agents = Moment{1}
                                         << 16U;  ///< More than the threads and the mbarriers that fit in a block.
    static constexpr Moment operation_bit = Moment{1} << 63U;

    struct BlockStart {
        Moment moment;
        Moment first_operation;
        Index3 block;
    };
    struct Operation {
        OperationKind kind;
        Moment start;
        unsigned ends_to_come;
        /// Those of a product are the moments of each warp's first lane, and stand for all of its lanes.
        std::array<Moment, group_size / warp_size> ends{};
    };
    struct Join {
        Clock own, other, result;
    };

    void tick();
    bool is_past(Moment moment) const;
    bool is_past_in_some_lane(Moment first_lane) const;
    const Operation& operation_at(Moment moment) const { return operations_[moment - first_operation_]; }

    Dim3 block_size_;
    bool has_partial_barriers_;
    std::vector<BlockStart> blocks_;
    Moment block_start_ = 0;
    Moment epoch_start_ = 0;
    Moment tick_ = 0;
    Moment now_ = 0;
    /// The running thread, or `max_agents` for a warpgroup.
    Moment self_ = 0;
    std::vector<Clock> clocks_;
    Times group_times_;
    Join last_join_;  ///< The lanes of a warp mostly ask for the same one.
    std::vector<std::vector<Moment>> fences_;
    std::vector<Operation> operations_;  ///< Of this block.
    Moment first_operation_ = operation_bit;
};

}  // namespace polyc::runtime::emu
