#pragma once

// Which loops of one launch can run in parallel.

#include "autoschedule/analysis.h"

namespace polyc::autoschedule {

class Parallelism {
  public:
    /// The host runs the loops `host` around the launch.
    Parallelism(const Analysis& analysis, Span span, Inames host);

    const Analysis& analysis() const { return analysis_; }
    Span span() const { return span_; }
    const Inames& host() const { return host_; }
    const std::vector<std::size_t>& members() const { return members_; }
    bool has(std::size_t instruction, const std::string& loop) const {
        return analysis_.instruction(instruction).has_iname(loop);
    }
    double trips(const std::string& loop) const { return analysis_.trips(span_, loop); }

    /// Longest first, as the next two are.
    const Inames& loops() const { return loops_; }
    /// Their iterations can run in different blocks, if each repeats the instructions that are outside.
    const Inames& independent() const { return independent_; }
    /// Those of them that are around all instructions, other than those that set bounds.
    const Inames& outermost() const { return outermost_; }

    /// Whether its iterations can run in different threads, which meet between the turns of the loops around it.
    bool can_be_shared(const std::string& loop) const;
    /// Each candidate in turn, unless one of its instructions is in an earlier one.
    Inames one_for_each_instruction(const Inames& candidates) const;
    /// How many accesses move in this way along a loop.
    std::size_t count_accesses(const std::string& loop, Stride stride) const;

  private:
    bool is_repeatable(std::size_t instruction) const;
    bool is_known_at_launch(const ir::Instruction& instruction, const std::string& loop) const;
    bool is_independent(const std::string& loop) const;

    const Analysis& analysis_;
    Span span_;
    Inames host_;
    std::vector<std::size_t> members_;
    std::vector<const Dependence*> dependences_;
    NameSet lasting_;  ///< The variables that bring values into the launch, or take them out.
    Inames loops_;
    Inames independent_;
    Inames outermost_;
};

}  // namespace polyc::autoschedule
