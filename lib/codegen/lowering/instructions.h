#pragma once

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

/// Whether all the threads of a block have to reach an instruction together.
bool is_collective(const schedule::Plan& plan, std::size_t instruction);

/// An all-reduce within a block, as those of single values. For an argmax, that is first the best value, and then the
/// lowest index among the threads that had it.
Block one_value_at_a_time(const AllReduce& reduce, FunctionState& state);

/// The statements of an instruction, for a scope in which its domain holds.
Block lower_instruction(const ir::Instruction& instruction, const Scope& scope);

/// Finishes a typed expression of an instruction: settles the conditions that the scope decides, simplifies
/// subscripts, and marks those that only a run can check.
ir::Expr polish(const ir::Expr& typed, const ir::Instruction& instruction, const Scope& scope);

/// An instruction's value as its target stores it, typed and polished.
ir::Expr stored_value(const ir::Instruction& instruction, const Scope& scope);

/// A variable that only generated code has.
ir::Expr local_cell(const std::string& name, Type type, std::vector<ir::Expr> indices = {});

}  // namespace polyc::codegen
