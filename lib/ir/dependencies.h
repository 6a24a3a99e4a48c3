#pragma once

#include "ir/kernel.h"

namespace polyc::ir {

/// The dependencies between a list of instructions, by position in that list.
class DependencyGraph {
  public:
    /// Refuses a cycle, and names its instructions.
    explicit DependencyGraph(const std::vector<Instruction>& instructions);

    const std::vector<std::size_t>& direct(std::size_t instruction) const { return direct_[instruction]; }
    /// Whether `later` waits for `earlier`, directly or not.
    bool waits_for(std::size_t later, std::size_t earlier) const;
    bool are_ordered(std::size_t a, std::size_t b) const { return waits_for(a, b) || waits_for(b, a); }

  private:
    std::vector<std::vector<std::size_t>> direct_;
    std::vector<std::vector<std::uint64_t>> ancestors_;  ///< Bit sets.
};

}  // namespace polyc::ir
