#pragma once

// The instructions that scan one item for each iteration of a sweep.
//
// The sweep's parts on threads or blocks form levels, each with the sequential parts just inside it. On the way up,
// each member of a level folds what is inside it, and a scan over the level gives it the reduction of the members
// before it. On the way down, a running accumulator for each level starts from those, and the last one folds the items.

#include "transforms/scans/sweeps.h"

namespace polyc::transforms {

class ScanSteps {
  public:
    using Tuple = std::vector<ir::Expr>;

    /// The steps take their loops, their domain and their stamp from the instruction `model`. `item` has a cell for
    /// each lane, and is set once the instructions `item_done` have run.
    ScanSteps(ir::Kernel& kernel, std::size_t model, Sweep sweep, ir::StepFacts operation, Tuple item,
              std::vector<std::string> item_done);

    struct Result {
        ir::Expr cell;
        std::string id;  ///< Of the instruction that sets it.
    };
    /// One component of the reduction of the items before an iteration, or with `is_inclusive` also of its own.
    Result so_far(std::size_t component, bool is_inclusive);

    /// Adds the steps to the kernel, and sorts its instructions.
    void insert();

  private:
    struct Level {
        Inames parallel;
        Inames inside;
        Tuple outer_turn;  ///< Of all members together.
        Tuple turn;        ///< Of one.
        Tuple before;
        Tuple total;
        std::string scanned;  ///< The step that sets those two.
    };
    struct Prefix {
        Tuple cells;
        std::string id;
    };

    void find_levels();
    std::vector<std::string> dependencies_outside() const;
    void scan_upward();
    Prefix prefix_within(const Level& level, const Inames& outside, const Inames& sequential);
    void start_downward();
    Inames with_parts(const Inames& loops, const Inames& parts) const;
    Tuple accumulator(std::string_view job, const Inames& loops);
    Tuple running_accumulator(const Inames& loops);
    /// Returns its id.
    std::string add(Instruction::Kind kind, const Tuple& targets, const Tuple& values, const Inames& loops,
                    const std::vector<std::string>& after, const Tuple& turn = {});
    void unroll_lanes();
    void copy_temporaries_of_reopened_loops();

    ir::Kernel& kernel_;
    std::size_t model_;
    Inames inames_;
    Sweep sweep_;
    ir::StepFacts operation_;
    Tuple item_;
    std::vector<std::string> item_done_;
    std::vector<std::string> outside_;
    Inames outer_;               ///< The sequential parts outside all levels.
    std::vector<Level> levels_;  ///< Outermost first.
    Tuple running_;
    Tuple item_turn_;
    std::string started_;  ///< The last step that sets `running_` before it folds the items.
    std::vector<Instruction> added_;
    std::size_t fold_ = 0;  ///< Among `added_`, the step that folds them.
};

}  // namespace polyc::transforms
