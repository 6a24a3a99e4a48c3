#pragma once

// The instructions that make up a reduction, for the transforms that take one apart.

#include "transforms/edits.h"

namespace polyc::transforms {

/// Places in a kernel's instructions, which hold until those are sorted again.
struct ReductionSteps {
    std::size_t start = 0;
    std::size_t update = 0;
    std::size_t finish = 0;
    Inames loops;  ///< Those that it reduces over, outermost first.
};

/// The first accumulator of each reduction in the selected instructions. Those that feed another come before it.
std::vector<std::string> reductions_in(const ir::Kernel& kernel, const Selection& selection);
/// Of one of those.
ReductionSteps steps_of(const ir::Kernel& kernel, const std::string& accumulator);

/// The Variables that decide the value of an instruction's expression, through versions too.
NameSet inputs_of(const ir::Instruction& instruction, const ir::Expr& expr);
/// The same expression, with versions that do not refer to the instruction's stamp.
ir::Expr with_spelt_versions(const ir::Instruction& instruction, const ir::Expr& expr);

/// A part of the same statement as `model`, in some of its loops, with nothing to do yet. It waits for its bounds.
ir::Instruction step_within(const ir::Kernel& kernel, std::size_t model, const Inames& loops,
                            ir::Instruction::Kind kind);

/// Moves the later stamps of all instructions on, so that `count` positions are free right after this one's.
void make_room_after(ir::Kernel& kernel, ir::Stamp stamp, std::int64_t count);

/// Where one list of integers comes before another, compared lexicographically.
Set comes_before(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
std::vector<ir::Expr> as_variables(const Inames& inames);
/// A second copy of some inames, for questions about two iterations.
Set primed(const Set& set, const Inames& inames);
std::vector<ir::Expr> primed(std::vector<ir::Expr> exprs, const Inames& inames);

/// A private variable like each of `models`, with a lifetime for each iteration of `loops`.
std::vector<ir::Expr> add_cells_like(ir::Kernel& kernel, const std::vector<ir::Expr>& models, const std::string& base,
                                     ir::Variable::Role role, const Inames& loops, const Inames& subscripts = {});

/// Leaves a reduction only its `outer` loops, and gives the others to a new one inside it.
void split_reduction(ir::Kernel& kernel, const ReductionSteps& steps, const Inames& outer);

/// Gives those of the reductions that are over blocks a second launch. Unless `parts_id` is empty, what they do in the
/// first becomes a statement of that id.
void reduce_over_blocks(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const std::string& parts_id,
                        const Location& at);

/// Turns those of the reductions into scans that only gain values as a loop around them goes on. `wanted` names
/// that loop, unless it is empty. If `is_forced`, refuses if there is none.
void make_scans(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const std::string& wanted,
                bool is_forced);

}  // namespace polyc::transforms
