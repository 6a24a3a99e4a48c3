#pragma once

// Scans over threads. They keep the threads' order, so they also serve as the all-reduce of any tuple.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

using Tuple = std::vector<ir::Expr>;

/// New variables that start from typed values.
Tuple declared(const std::string& base, const Tuple& values, Block& block, FunctionState& state);

ThreadGroup thread_group(const FunctionState& state, const std::string& accumulator);
/// Those that differ only on these thread axes, from 0 to 2.
ThreadGroup thread_group(const FunctionState& state, const std::vector<std::size_t>& axes);

/// Of a Finish that scans, or that has a combiner. `cells` are its targets, typed and polished.
Block lower_scan(const ir::Instruction& finish, const std::vector<ir::Expr>& cells, const Scope& scope);
/// Replaces the block's total in `own` by the reduction of the blocks before it.
Block lower_block_scan(const ir::Instruction& finish, const Tuple& own, const Scope& scope);

Block assigned(const std::vector<ir::Expr>& targets, const std::vector<ir::Expr>& values);

/// Sets the typed `targets` to the reduction of `left` and then `right`. They may be among the operands.
Block combine(const ir::Instruction& instruction, const std::vector<ir::Expr>& targets,
              const std::vector<ir::Expr>& left, const std::vector<ir::Expr>& right, FunctionState& state);

}  // namespace polyc::codegen
