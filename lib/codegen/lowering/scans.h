#pragma once

// Scans over threads. They keep the threads' order, so they also serve as the all-reduce of any tuple.

#include "codegen/lowering/scope.h"

namespace polyc::codegen {

ThreadGroup thread_group(const FunctionState& state, const std::string& accumulator);

/// Of a Finish that scans, or that has a combiner. `cells` are its targets, typed and polished.
Block lower_scan(const ir::Instruction& finish, const std::vector<ir::Expr>& cells, const Scope& scope);

Block assigned(const std::vector<ir::Expr>& targets, const std::vector<ir::Expr>& values);

/// Sets the typed `targets` to the reduction of `left` and then `right`. They may be among the operands.
Block combine(const ir::Instruction& instruction, const std::vector<ir::Expr>& targets,
              const std::vector<ir::Expr>& left, const std::vector<ir::Expr>& right, FunctionState& state);

}  // namespace polyc::codegen
