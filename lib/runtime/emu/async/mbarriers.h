#pragma once

#include <map>
#include <vector>

#include "runtime/emu/scheduler.h"

namespace polyc::runtime::emu {

/// The barriers in a block's shared memory. A phase ends when its arrivals and its expected bytes have all come, and
/// the bytes of a box load come only once a thread waits for them.
class Mbarriers {
  public:
    explicit Mbarriers(Scheduler& scheduler) : scheduler_(&scheduler) {}

    void initialize(void* cell, unsigned arrivals);
    void arrive(void* cell);
    void expect(void* cell, unsigned bytes);
    void await(void* cell, unsigned parity);
    /// The operation ends with the barrier's present phase.
    void add_load(void* cell, Moment operation, std::size_t bytes);
    /// Likewise, and those who wait for that phase then follow what the running thread has done.
    void add_sent(void* cell, Moment operation, std::size_t bytes);
    void end_block();

  private:
    struct Mbarrier {
        const void* cell;
        unsigned agent;
        Moment initialized;
        unsigned arrivals;
        std::uint64_t phase = 0;

        // Of the present phase.
        unsigned arrived = 0;
        std::size_t expected_bytes = 0;
        std::size_t loading_bytes = 0;
        std::vector<Moment> loads;
        std::vector<unsigned> waiters;

        Times released;  ///< By all arrivals so far.
        Clock at_last_end;
        Moment last_end = 0;
        Moment end_before_last = 0;
    };

    Mbarrier& find(const void* cell, const char* verb);
    void end_phase_if_due(Mbarrier& barrier);
    std::string name_of(const void* cell) const;
    std::string describe_wait(const Mbarrier& barrier) const;

    Scheduler* scheduler_;
    std::map<const void*, Mbarrier> barriers_;
};

}  // namespace polyc::runtime::emu
