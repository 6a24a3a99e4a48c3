#pragma once

// Which uses of an array or a rule a tile is going to serve, and in which loops it can be filled.

#include "ir/accesses.h"
#include "transforms/staging/staging.h"

namespace polyc::transforms {

struct Use {
    std::size_t instruction;
    ir::Occurrence place;
    std::vector<Expr> coordinates;
    /// What must be the same for all uses: the rule's body, or the array's version.
    std::vector<Expr> essence;
};

class StagedUses {
  public:
    /// Refuses a request that leaves no use, or whose value cannot be computed where the fill would be.
    StagedUses(const ir::Kernel& kernel, const StagingRequest& request);

    /// In the order of the instructions. There is at least one.
    const std::vector<Use>& all() const { return uses_; }
    /// The first use that was found, and its essence. The fill is made from these.
    const Expr& model() const { return model_; }
    const std::vector<Expr>& essence() const { return essence_; }
    /// The swept inames that a rule's body uses directly.
    const std::vector<std::string>& implicit_inames() const { return implicit_inames_; }
    /// The loops around the fill.
    const std::vector<std::string>& outer() const { return outer_; }
    /// The scalars that bound the uses' loops, and that are set before the fill.
    const std::vector<Expr>& bounds() const { return bounds_; }

    const ir::Instruction& instruction(const Use& use) const { return kernel_.instructions[use.instruction]; }
    /// Whether it reads the array, or gives the value of the rule.
    bool matches(const Expr& node) const;
    /// Whether the request's subscript leaves out this read, which is in the bodies of `rules`, outermost first.
    bool is_left_alone(const Expr& read, const std::vector<Expr>& rules) const;
    /// An array's subscripts or a rule's arguments, and then the implicit inames.
    std::vector<Expr> coordinates_of(const Expr& node) const;
    bool is_known_at_fill(const std::string& name) const;
    bool is_known_at_fill(const Expr& expr) const;

  private:
    void find_uses();
    bool is_named(const Expr& cell) const;
    void keep_named_uses();
    void pass_inames_to_reductions();
    void keep_instructions_where(const std::function<bool(const Use&)>& can_be_staged);
    NameSet loops_that_matter(const Use& use) const;
    void choose_outer_inames();
    void check_value_can_move() const;

    const ir::Kernel& kernel_;
    const StagingRequest& request_;
    NameSet sweep_;
    std::vector<NameSet> named_loops_;  ///< Those of the request, unless they name no read.
    std::vector<Use> uses_;
    Expr model_;
    std::vector<Expr> essence_;
    std::vector<std::string> implicit_inames_;
    std::vector<std::string> outer_;
    std::vector<Expr> bounds_;
};

}  // namespace polyc::transforms
