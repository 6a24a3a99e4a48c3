#pragma once

// What the lanes of a `vec` loop touch, and what they have in common.

#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

/// The consecutive cells that the lanes of one access touch.
struct Footprint {
    ir::Expr cell;        ///< As the instruction has it.
    ir::Expr first_cell;  ///< With the lane that touches the lowest address put in.
    ir::Expr lane_index;  ///< Which of the cells a lane touches.
    std::int64_t cells = 1;
    std::int64_t width = 0;  ///< In bytes.
    Type type = Type::I32;
    bool is_gathered = false;  ///< Nothing proves it in range, so it is only valid where the instruction uses it.
};

/// A condition that is not affine, and the value that it has.
struct DataCondition {
    ir::Expr condition;
    bool outcome = true;
};

/// A scalar such as `row = ids[t]` that is set inside a `vec` loop has a copy for each lane, though all are alike. This
/// puts its formula into the instruction's subscripts and predicates, where the lanes can then be seen to agree.
ir::Instruction with_common_scalars(ir::Instruction instruction, const std::string& lanes, const FunctionState& state);

class LaneAccesses {
  public:
    /// `scope` is just outside the lanes.
    LaneAccesses(const ir::Instruction& instruction, const FixedLoop& lanes, const Scope& scope);

    /// Nothing if the access is best left to its lanes.
    std::optional<Footprint> footprint_of(const ir::Expr& cell) const;
    /// The target's, if each lane has a cell of its own and reads no other lane's. Only then may they run as one.
    std::optional<Footprint> own_cells() const;

    /// The first predicates, as long as all lanes agree on them.
    std::vector<DataCondition> common_predicates() const;
    /// What must hold for a cell to be read, in the order of the tests. Nothing if the lanes may disagree on it.
    std::optional<std::vector<DataCondition>> conditions_of(const ir::Expr& cell) const;

  private:
    bool is_same_for_all_lanes(const ir::Expr& expr) const;
    std::optional<std::vector<DataCondition>> under(std::optional<std::vector<DataCondition>> outer,
                                                    const ir::Expr& condition, bool outcome) const;
    ir::Expr as_index(const ir::Expr& cell, std::size_t axis) const;
    ir::Expr with_definitions(const ir::Expr& offset) const;
    ir::Expr at_lane(const ir::Expr& expr, std::int64_t lane) const;

    const FunctionState& state_;
    const ir::Instruction& instruction_;
    const FixedLoop& lanes_;
    const Scope& scope_;
    std::map<std::string, std::int64_t> divisors_;
};

/// Whether a read of the argument that an instruction writes finds no value that these loops have stored. The assembler
/// cannot know that, and would have each load wait for the store before it.
bool can_pass_stores(const ir::Kernel& kernel, const Instruction& instruction, const Set& domain,
                     const FixedLoops& loops, const ir::Occurrence& read);

}  // namespace polyc::codegen
