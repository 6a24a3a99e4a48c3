#include "ir/expr.h"

#include <bit>

#include "support/integers.h"
#include "support/limits.h"

namespace polyc::ir {

Expr make(Node node) {
    node.depth = node.size = 1;
    for (const auto& arg : node.args) {
        node.depth = std::max(node.depth, arg->depth + 1);
        node.size += arg->size;
        if (node.size > limits::expression_size)
            refuse(node.where, cat("this expression grows past the limit of {} operations", limits::expression_size));
    }
    if (node.depth > limits::expression_depth)
        Refusal(node.where, cat("this expression is more than {} operations deep", limits::expression_depth))
            .help("hold parts of it in temporaries")
            .raise();
    return std::make_shared<const Node>(std::move(node));
}

Expr make(Op op, std::vector<Expr> args, const Location& where) {
    return make({.op = op, .args = std::move(args), .where = where});
}

Expr integer(std::int64_t value, const Location& where) {
    return make({.op = Op::Integer, .integer = value, .where = where});
}

Expr boolean(bool value) {
    return make({.op = Op::Boolean, .integer = value ? 1 : 0});
}

Expr variable(const std::string& name, const Location& where) {
    return make({.op = Op::Variable, .name = name, .where = where});
}

Expr element(const std::string& name, std::vector<Expr> indices, const Location& where) {
    return make({.op = Op::Element, .name = name, .args = std::move(indices), .where = where});
}

Expr cast(const Expr& value, Type type) {
    return make({.op = Op::Cast, .type = type, .args = {value}, .where = value->where});
}

Expr fold(Op op, const std::vector<Expr>& items) {
    Expr result;
    for (const auto& item : items) result = result ? make(op, {result, item}) : item;
    return result;
}

Expr in_place_of(const Expr& original, const Expr& replacement) {
    const Origin& origin = original->origin;
    if (origin.number == 0 && !origin.typed_like) return replacement;
    return with_origin(replacement, {origin.number, true, replacement->origin.wraps, origin.typed_like});
}

Expr operator+(const Expr& a, const Expr& b) {
    if (is_integer(a, 0)) return b;
    if (is_integer(b, 0)) return a;
    if (a->op == Op::Integer && b->op == Op::Integer) return integer(checked_add(a->integer, b->integer));
    // Sums lean left, so that they print without brackets.
    if (b->op == Op::Add || b->op == Op::Subtract) return make(b->op, {a + b->args[0], b->args[1]});
    return make(Op::Add, {a, b});
}

Expr operator-(const Expr& a, const Expr& b) {
    if (is_integer(b, 0)) return a;
    if (a->op == Op::Integer && b->op == Op::Integer) return integer(checked_subtract(a->integer, b->integer));
    return is_integer(a, 0) ? make(Op::Negate, {b}) : make(Op::Subtract, {a, b});
}

Expr operator*(const Expr& a, const Expr& b) {
    if (is_integer(a, 1) || is_integer(b, 0)) return b;
    if (is_integer(b, 1) || is_integer(a, 0)) return a;
    if (a->op == Op::Integer && b->op == Op::Integer) return integer(checked_multiply(a->integer, b->integer));
    return make(Op::Multiply, {a, b});
}

Expr conjunction(const std::vector<Expr>& conditions) {
    Expr result;
    for (const auto& condition : conditions) {
        if (condition->op == Op::Boolean && condition->integer == 0) return condition;
        if (condition->op != Op::Boolean) result = result ? make(Op::And, {result, condition}) : condition;
    }
    return result ? result : boolean(true);
}

Expr negation(const Expr& condition) {
    if (condition->op == Op::Boolean) return boolean(condition->integer == 0);
    return make(Op::Not, {condition}, condition->where);
}

Expr is_within(const Expr& index, const Expr& extent) {
    return make(Op::And, {make(Op::LessEqual, {integer(0), index}), make(Op::Less, {index, extent})});
}

bool same(const Expr& a, const Expr& b) {
    return a == b || (a->op == b->op && a->size == b->size && a->name == b->name && a->integer == b->integer &&
                      std::bit_cast<std::uint64_t>(a->real) == std::bit_cast<std::uint64_t>(b->real) &&
                      a->type == b->type && same(a->args, b->args) && same(a->version, b->version));
}

bool same(const std::vector<Expr>& a, const std::vector<Expr>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Expr& x, const Expr& y) { return same(x, y); });
}

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
    visitor(expr);
    for (const auto& arg : expr->args) visit(arg, visitor);
}

bool has_node(const Expr& expr, const std::function<bool(const Expr&)>& test) {
    return test(expr) || any_of(expr->args, [&](const Expr& arg) { return has_node(arg, test); });
}

bool has_node(const Expr& expr, Op op) {
    return expr->op == op || any_of(expr->args, [&](const Expr& arg) { return has_node(arg, op); });
}

NameSet variables_in(const Expr& expr) {
    NameSet names;
    visit(expr, [&](const Expr& node) {
        if (node->op == Op::Variable) names.insert(node->name);
    });
    return names;
}

NameSet free_variables_in(const Expr& expr) {
    if (expr->op == Op::Variable) return {expr->name};
    NameSet names;
    for (const auto& arg : expr->args) names.merge(free_variables_in(arg));
    if (expr->op == Op::Reduce)
        for (const auto& bound : expr->args[0]->args) names.erase(bound->name);
    return names;
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rewriter) {
    if (expr->args.empty() && expr->version.empty()) return rewriter(expr);
    std::vector<Expr> args = expr->args;
    std::vector<Expr> version = expr->version;
    for (auto& arg : args) arg = rewrite(arg, rewriter);
    for (auto& index : version) index = rewrite(index, rewriter);
    Expr result = expr;
    if (args != expr->args) result = with_args(result, std::move(args));
    if (version != expr->version) result = with_version(result, std::move(version));
    return rewriter(result);
}

Expr substitute(const Expr& expr, const Substitution& variables) {
    return rewrite(expr, [&](const Expr& node) {
        const auto found = node->op == Op::Variable ? variables.find(node->name) : variables.end();
        return found == variables.end() ? node : in_place_of(node, found->second);
    });
}

std::string rule_parameter(const std::string& rule, std::size_t position) {
    return cat("{}#{}", rule, position);
}

Expr apply_rule(const Expr& use) {
    Substitution arguments;
    for (std::size_t i = 1; i < use->args.size(); ++i) arguments[rule_parameter(use->name, i - 1)] = use->args[i];
    return substitute(use->args[0], arguments);
}

Expr inline_rules(const Expr& expr) {
    if (!has_node(expr, Op::RuleUse)) return expr;
    return rewrite(expr, [](const Expr& node) { return node->op == Op::RuleUse ? apply_rule(node) : node; });
}

}  // namespace polyc::ir
