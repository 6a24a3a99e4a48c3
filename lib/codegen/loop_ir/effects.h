#pragma once

// The one account of what each kind of statement touches. Passes walk the loop IR through it, so that none of them can
// skip a new kind in silence.

#include "codegen/loop_ir/loop_ir.h"

namespace polyc::codegen {

/// Of a statement itself, and not of those in its blocks.
struct Effects {
    enum class Meeting { None, Warp, Block };

    std::vector<ir::Expr*> expressions;
    std::vector<Block*> blocks;
    /// The variable, the array or the counter that it sets. Empty if there is none.
    std::string_view written;
    /// The threads that have to reach it together.
    Meeting meeting = Meeting::None;
};

/// The pointers lead into `statement`, which must only be changed through them if it is not const.
Effects effects_of(const Statement& statement);

void visit_expressions(const Statement& statement, const std::function<void(const ir::Expr&)>& visitor);
std::vector<Block*> inner_blocks(Statement& statement);
std::vector<const Block*> inner_blocks(const Statement& statement);
/// Visits a statement, and then all those inside it.
void visit_statements(const Statement& statement, const std::function<void(const Statement&)>& visitor);
/// As `ir::rewrite`, for every expression in a block.
void rewrite_expressions(Block& block, const std::function<ir::Expr(const ir::Expr&)>& rewriter);
/// Replaces every statement, the inner ones first.
void replace_statements(Block& block, const std::function<Block(Statement)>& replacement);
/// The Variables and the Elements that a statement or any inside it names.
NameSet names_in(const Statement& statement);

}  // namespace polyc::codegen
