#pragma once

#include "parse/domain_tree.h"

namespace polyc::parse {

/// Adds a condition to an instruction: to its domain if it is affine, and else to its predicates.
void add_condition(ir::Instruction& instruction, const ir::Expr& condition);

/// Gives an instruction the points of its inames, within the domain that it has.
void add_points(ir::Instruction& instruction, const Set& points, const ir::Kernel& kernel);

/// The inames of the instructions as the user wrote them.
struct UserLoops {
    std::map<std::string, NameSet> of_instruction;  ///< By id.
    std::map<std::string, NameSet> of_scalar;       ///< Those in which a scalar temporary gets a fresh value.
    NameSet written;                                ///< The variables that any of them writes.
};

/// Appends `instruction` to the kernel, after a Start, an Update and a Finish for each reduction in it. `used_ids` has
/// the id of every instruction, those still to come too.
void append_with_reductions(ir::Instruction instruction, ir::Kernel& kernel, DomainTree& domains,
                            const UserLoops& loops, NameSet& used_ids);

/// `base`, or else `base_0`, `base_1`..., which it adds to `used`.
std::string claim_id(const std::string& base, NameSet& used);

/// An expression from the body of the last of `uses`, each of which is in the body of the one before it, with their
/// arguments. This is how a reduction's update holds on to the parameters of the rule that it is written in.
ir::Expr as_part_of(const std::vector<ir::Expr>& uses, ir::Expr part);
/// Whether it is such a RuleUse, and so does not give the rule's value.
bool is_part_of_rule(const ir::Expr& expr);

}  // namespace polyc::parse
