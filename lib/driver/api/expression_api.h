#pragma once

#include <polyc/builder.h>

#include "ir/expr.h"
#include "support/guest.h"

namespace polyc {

/// Between the public Expression and the tree that the parser would give for it.
struct ExpressionAccess {
    static Expression wrap(ir::Expr node) {
        Expression expression;
        expression.node_ = for_host(std::move(node));
        return expression;
    }
    static const ir::Expr& unwrap(const Expression& expression) { return expression.node_; }
    static std::vector<ir::Expr> unwrap(const std::vector<Expression>& all) { return mapped(all, &Expression::node_); }
};

}  // namespace polyc
