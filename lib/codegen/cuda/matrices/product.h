#pragma once

// A sum of products whose loops lie as the tensor cores hold their sums. A warp has 16 rows and 8 columns of them, or
// several such blocks. Its lane 4y + x holds the columns 2x and 2x + 1 of the rows y and y + 8.

#include "codegen/cuda/matrices/matrix_instructions.h"
#include "codegen/lowering/fixed_loops.h"

namespace polyc::codegen {

constexpr std::int64_t lanes_along_x = 4;
constexpr std::int64_t lanes_along_y = 8;

struct Product {
    const ir::Instruction* update = nullptr;
    const FactorType* factors = nullptr;
    /// Typed. Besides the loops below, they use `x`, `y` and any other inames of the block.
    ir::Expr sum;
    ir::Expr left;
    ir::Expr right;
    std::string x;  ///< The inames on l.0 and l.1.
    std::string y;

    // Within one instruction.
    FixedLoop term;
    FixedLoop row;     ///< Which of a lane's two rows.
    FixedLoop column;  ///< Which of its two columns.

    // From one instruction to the next.
    FixedLoops shared_steps;  ///< Those that both factors use, such as the next terms.
    FixedLoops left_steps;
    FixedLoops right_steps;

    FixedLoops all_loops() const;
    /// `expr` with values for inames, simplified.
    ir::Expr at(const ir::Expr& expr, const ir::Substitution& values, const Scope& scope) const;
    /// A lane's sums, from the one that `values` picks. `groups` is the loop that goes 8 columns further, if any.
    ir::Expr strip(ir::Substitution values, const std::string& groups, const Scope& scope) const;
};

/// Refuses an update that is no such product, and names the level that does not fit. `terms` is the one of `loops`
/// whose iterations the instructions add up. A term that is a sum of products gives one for each.
std::vector<Product> as_products(std::size_t update, const FixedLoops& loops, const std::string& terms,
                                 const Scope& scope);

/// Whether two indices are equal all through a scope.
bool are_equal(const ir::Expr& a, const ir::Expr& b, const Scope& scope);

}  // namespace polyc::codegen
