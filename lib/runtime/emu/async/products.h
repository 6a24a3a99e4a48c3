#pragma once

#include <vector>

#include "runtime/emu/async/abi.h"
#include "runtime/emu/async/meetings.h"

namespace polyc::runtime::emu {

/// ldmatrix, mma.sync and wgmma. A wgmma owns its factors and its sums until the wait that ends it. No thread can
/// look at them meanwhile, so the arithmetic is done at once.
class Products {
  public:
    Products(Scheduler& scheduler, Meetings& meetings)
        : scheduler_(&scheduler), meetings_(&meetings), threads_(scheduler.timeline().thread_count()) {}

    void load_matrices(const void* site, unsigned* words, unsigned count, const void* row, bool transposes);
    void multiply_in_warp(const void* site, const ProductShare* share);

    void begin(const void* site);
    void multiply_in_group(const void* site, const ProductShare* share);
    void commit(const void* site);
    void await(const void* site, unsigned pending);

    /// The running thread uses its own stack, which stands for its registers.
    void touch(const void* address, std::size_t bytes, AccessKind kind);
    void end_thread();

  private:
    /// Four bytes of a thread's stack.
    struct Register {
        // How many begin_products() came before its last use, and before its last write.
        unsigned used = 0, written = 0;
        // The last group that has it as a sum, and as a factor.
        unsigned sum_of = 0, factor_of = 0;
        int columns = 0;  ///< Of the last product that has it as a sum.
    };
    struct InFlight {
        Moment operation;
        unsigned group;
    };
    /// Groups count from 1.
    struct Progress {
        unsigned begun = 0, committed = 0, ended = 0;
        unsigned last_group = 0;  ///< That has a product.
        std::vector<Register> registers;
        std::vector<InFlight> in_flight;  ///< The first lane of a warp keeps them for all.
    };

    Progress& own() { return threads_[scheduler_->running_thread()]; }
    Register& register_at(const void* address);
    void claim_registers(const ProductShare& share);
    void check_agreement(unsigned first) const;
    void start_in_group(unsigned first);

    Scheduler* scheduler_;
    Meetings* meetings_;
    std::vector<Progress> threads_;
};

}  // namespace polyc::runtime::emu
