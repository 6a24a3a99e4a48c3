#pragma once

#include <string_view>
#include <vector>

#include "runtime/emu/scheduler.h"

namespace polyc::runtime::emu {

/// The instructions that some of a block's threads run together.
class Meetings {
  public:
    explicit Meetings(Scheduler& scheduler) : scheduler_(&scheduler) {}

    /// Waits for the others of the running thread's aligned group of `size`. This orders no accesses to memory.
    /// Returns true in the last to come, which may use the others' offers until it next waits.
    bool meet(std::string_view instruction, unsigned size, const void* site, const void* offer = nullptr);
    template <class Offer>
    const Offer& offer_of(unsigned thread) const {
        return *static_cast<const Offer*>(visits_[thread].offer);
    }

    void sync_warp(unsigned mask);
    void join_cluster(const void* site);
    void sync_first(const void* site, unsigned threads);
    void end_thread();

  private:
    struct Meeting {
        std::string_view instruction;
        unsigned first;
        unsigned size;
        unsigned mask = 0;  ///< Only for `__syncwarp`, which also does not wait for lanes that have exited.

        bool operator==(const Meeting&) const = default;
    };
    struct Gathering {
        Meeting meeting;
        std::vector<unsigned> present;
        std::size_t expected;
    };
    struct Visit {
        const void* site;
        const void* offer;
    };

    bool expects(const Meeting& meeting, unsigned thread) const;
    std::size_t gathering_for(const Meeting& meeting);
    bool attend(const Meeting& meeting, const Visit& visit, bool orders_memory);
    void close(std::size_t index, bool orders_memory);
    std::string describe_wait(const Meeting& meeting) const;

    Scheduler* scheduler_;
    std::vector<Gathering> gatherings_;
    std::vector<Visit> visits_;  ///< The latest of each thread.
};

}  // namespace polyc::runtime::emu
