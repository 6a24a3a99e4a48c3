#pragma once

// Which instructions `make_online` takes, and the proof that it may move what they read.

#include "transforms/reductions/reduction_steps.h"

namespace polyc::transforms {

/// A variable that holds a maximum, and the sums of its exponentials. It reads the kernel anew at each question.
class OnlineSums {
  public:
    /// Refuses a variable that is not assigned one maximum over one loop.
    OnlineSums(const ir::Kernel& kernel, std::string peak, std::string within);

    /// The instruction that assigns the maximum to its variable.
    const ir::Instruction& assignment() const;
    const std::string& maximum() const { return maximum_; }
    bool is_peak(const ir::Expr& node) const;

    /// The accumulators of the sums in the maximum's loops whose terms have an exponential of it.
    std::vector<std::string> sums() const;
    /// The steps of one of those, or of the maximum. Refuses them if their loops or conditions do not suit.
    ReductionSteps steps(const std::string& accumulator) const;
    /// The user's instruction that a step runs just before, or the step if it is the user's.
    const ir::Instruction& anchor(std::size_t step) const;

    /// Whether what a reduction reads of a variable may not be there yet when the maximum starts.
    bool is_late(const std::string& variable, const ReductionSteps& reader) const;
    /// Whether a part of a reduction's term may change as some of the loops around it go on.
    bool varies(const ir::Expr& part, const ReductionSteps& reader, const Inames& loops) const;

    struct Inlining {
        std::string temporary;
        std::string statement;  ///< That reads it.
    };
    /// A temporary that hides the form of a reduction's term, or holds a whole row of them.
    std::optional<Inlining> temporary_to_inline(const std::string& accumulator) const;

  private:
    /// Negative if `a` runs before `b` in each iteration of the maximum's loops, and 0 if they are in one further loop.
    int order(const ir::Instruction& a, const ir::Instruction& b) const;
    /// A row's own scalars come before it, since they have no values outside its loop.
    Inlining innermost(Inlining row) const;
    bool is_in_its_loops(const ir::Instruction& instruction) const;
    /// The variables whose values follow from those that pass a test. `through_reductions` lets accumulators pass them
    /// on.
    NameSet made_from(const std::function<bool(const ir::Expr&)>& test, bool through_reductions) const;

    const ir::Kernel& kernel_;
    std::string peak_;
    std::string within_;
    std::string maximum_;
    ir::Expr cell_;
    ir::Instruction start_;  ///< Of the maximum.
};

}  // namespace polyc::transforms
