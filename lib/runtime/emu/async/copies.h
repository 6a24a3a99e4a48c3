#pragma once

#include <vector>

#include "runtime/emu/async/mbarriers.h"
#include "runtime/tensor_map.h"

namespace polyc::runtime::emu {

/// cp.async, and the copies of boxes. Each owns its cells until the wait that ends it. No thread can look at them
/// meanwhile, so the bytes move at once.
class Copies {
  public:
    Copies(Scheduler& scheduler, Mbarriers& mbarriers)
        : scheduler_(&scheduler), mbarriers_(&mbarriers), threads_(scheduler.timeline().thread_count()) {}

    void start(void* target, const void* source, Size bytes);
    void commit();
    void await(unsigned pending);

    void load_box(void* tile, const void* map, void* barrier, const int* corner, unsigned rank);
    void store_box(const void* tile, const void* map, const int* corner, unsigned rank);
    void await_box_reads(unsigned pending);

    /// To the shared memory of a block of the cluster.
    void send(void* cell, const void* value, Size bytes, void* barrier, unsigned block);

    void end_thread();

  private:
    /// A thread's operations in flight, from the oldest on. A group of copies is one, or zero if it is empty.
    struct Started {
        Moment uncommitted = 0;
        std::vector<Moment> groups;
        std::vector<Moment> stores;
    };

    Started& own() { return threads_[scheduler_->running_thread()]; }
    void end_all_but(std::vector<Moment>& operations, unsigned pending);
    TensorMapSpec checked_box(const void* tile, const void* map, const int* corner, unsigned rank) const;
    void access(Moment operation, const void* address, std::size_t bytes, std::size_t alignment, AccessKind kind);

    Scheduler* scheduler_;
    Mbarriers* mbarriers_;
    std::vector<Started> threads_;
};

}  // namespace polyc::runtime::emu
