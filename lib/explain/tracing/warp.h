#pragma once

// Runs one warp through the loop IR in lockstep, with indices but no data.

#include <unordered_map>
#include <utility>

#include "explain/tracing/lane_values.h"
#include "explain/tracing/trace.h"

namespace polyc::explanation {

struct Warp {
    const ir::Values* sizes = nullptr;  ///< With the inames of the host's loops.
    std::array<std::int64_t, 3> block = {};
    std::int64_t number = 0;  ///< Within its block.
    double weight = 1;        ///< How many warps it stands for.
    /// For this many steps it takes every turn of a loop. After that it takes a sample of each long one.
    double spare_steps = 0;
};

struct Effort {
    double steps = 0;
    double full_steps = 0;  ///< What it would have taken with no turn left out.
};

/// Where data decide a condition, each lane takes both arms. It counts the loads that NVRTC can be expected to leave:
/// none that repeats an earlier one of the same turn, only one of those that a loop does not change, and one wide load
/// for the aligned neighbours that a loop reads from shared memory.
class WarpTracer {
  public:
    WarpTracer(const codegen::Program& program, const codegen::DeviceFunction& function, Trace& trace);

    /// Adds what the warp does to the trace.
    Effort follow(const Warp& warp);

  private:
    /// What the body of a loop may change.
    struct Changes {
        NameSet names;
        bool has_barrier = false;
        double statements = 0;  ///< Of one turn, once its inner loops are unrolled.
    };
    struct OpenLoop {
        const Changes* changes;
        double turns;
    };
    struct Array {
        Level level;
        std::int64_t cell_bytes;
        std::int64_t start;
    };
    /// One copy of an access.
    struct Site {
        std::size_t access;  ///< In the trace.
        ir::Expr offset;
        /// How many of the innermost loops around it leave it the same. Unrolled loops are none.
        std::size_t idle_loops = 0;
        /// How many turns of a loop share one wide load.
        std::int64_t merged_turns = 1;
    };

    void run(const codegen::Block& block);
    void run(const codegen::Declare& declare);
    void run(const codegen::Assign& assign);
    void run(const codegen::For& loop);
    void run(const codegen::If& test);
    void run(const codegen::Barrier& barrier);
    void run(const codegen::VectorMove& move);
    void run(const codegen::AsyncCopy& copy);
    void run(const codegen::Atomic& atomic);
    void run(const codegen::AllReduce& reduce);
    void run(const codegen::Prefetch& /*prefetch*/) {}
    void run(const codegen::Perform& action);
    void run(const codegen::Produce& produce);
    /// It follows the blocks of the planned grid, whichever launched block takes them.
    void run(const codegen::ForBlocks& loop) { run(loop.body); }

    /// Starts afresh as the warp with this number, among so many threads.
    void become_warp(std::int64_t number, std::int64_t threads);
    void count_product(Type factors, std::int64_t columns);
    void count_box(const std::string& map_name, AccessKind kind, const ir::Expr& corner);

    void run_turns(const codegen::For& loop, const LaneValues& low, const LaneValues& lengths, std::int64_t turns);
    /// Runs `work` in those active lanes in which `condition` may have the value `outcome`.
    template <class Work>
    void where(const LaneValues& condition, bool outcome, Work work) {
        const Mask inside = active_ & condition.may_be(outcome);
        if (inside == 0) return;
        const Mask outside = std::exchange(active_, inside);
        const bool was_under_data =
            std::exchange(is_under_data_, is_under_data_ || (condition.from_data & inside) != 0);
        work();
        is_under_data_ = was_under_data;
        active_ = outside;
    }
    const Changes& changes_in(const codegen::For& loop);
    BranchTrace& branch(const void* statement, const std::function<BranchTrace()>& describe);
    void count_work();

    LaneValues evaluate(const ir::Expr& expr);
    LaneValues evaluate_lazily(const ir::Expr& expr);
    LaneValues read(const ir::Expr& cell);
    void write(const ir::Expr& cell, LaneValues value);
    /// Which cell of a private array it is. Nothing if the lanes disagree, or if it is not worth knowing.
    std::optional<std::int64_t> private_slot(const ir::Expr& cell);

    const Site& site_of(const ir::Expr& cell, AccessKind kind);
    std::int64_t merged_turns(const std::string& array, const ir::Expr& offset);
    /// Moves `cells` cells from `first_cell` on, `width` bytes at a time or else one by one. Returns its offset.
    LaneValues touch(const ir::Expr& first_cell, AccessKind kind, std::int64_t cells = 1, std::int64_t width = 0);
    bool is_repeated(const std::string& array, const Request& request);

    const codegen::Program& program_;
    const codegen::DeviceFunction& function_;
    Trace& trace_;
    std::unordered_map<std::string, Array> arrays_;
    std::map<const codegen::For*, Changes> changes_;
    std::map<std::tuple<const void*, const ir::Node*, AccessKind>, Site> sites_;
    std::map<const void*, std::size_t> branches_;
    double phase_ = 0;  ///< Where the next sample falls in its stretch of a loop.

    // Of the warp in progress.
    Warp warp_;
    Effort effort_;
    const void* statement_ = nullptr;
    Mask active_ = 0;
    bool is_under_data_ = false;
    double turn_weight_ = 1;  ///< How many turns this one stands for.
    LaneValues thread_;
    std::unordered_map<std::string, std::map<std::int64_t, LaneValues>> registers_;
    std::vector<OpenLoop> loops_;
    /// The innermost loops that unroll into code with no branch. Only the first may be a sequential one.
    std::vector<const codegen::For*> straight_loops_;
    /// By array, digests of the loads whose values are still in registers, with the lanes that have them.
    std::unordered_map<std::string, std::map<std::uint64_t, Mask>> loaded_;
};

}  // namespace polyc::explanation
