#pragma once

// What instructions read and write, and when.

#include "ir/kernel.h"

namespace polyc::ir {

/// A subexpression, and where it is evaluated.
struct Occurrence {
    Expr expr;
    /// The iterations that may evaluate it: the domain, under the affine part of each condition around it.
    Set domain;
    /// Whether all of them do.
    bool is_certain = true;
};

/// Visits what an instruction evaluates: its bounds, predicates and values, and its targets' subscripts.
/// Rules are looked through, after their RuleUse has been visited.
void visit_occurrences(const Instruction& instruction, const std::function<void(const Occurrence&)>& visitor);

struct Access : Occurrence {
    std::size_t instruction = 0;
    bool is_write = false;
};

/// Of arrays and scalars alike. An Update and a Finish both read and write their accumulators.
std::vector<Access> accesses_of(const Kernel& kernel, std::size_t instruction);
using AccessesByVariable = std::map<std::string, std::vector<Access>>;
AccessesByVariable accesses_by_variable(const Kernel& kernel);

/// Cheaper than the accesses.
NameSet variables_read(const Instruction& instruction);

/// Whether a subscript can be proved in range before the data is known.
bool is_provable(const Kernel& kernel, const Instruction& instruction, const Expr& index, const Expr& extent);

/// The array, if a value without rules is always one of that array's cells or else zero.
std::optional<std::string> array_chosen_from(const Expr& value);

}  // namespace polyc::ir
