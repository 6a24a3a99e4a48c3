// Expression of polyc/builder.h.

#include "driver/api/expression_api.h"

#include "ir/types/scalars.h"
#include "parse/syntax.h"
#include "parse/text/expression_parser.h"
#include "support/limits.h"

namespace polyc {
namespace {

/// One expression, or a tuple with no brackets around it.
ir::Expr parse_open_tuple(parse::TokenStream& tokens) {
    std::vector<ir::Expr> items = {parse_expression(tokens)};
    if (!tokens.peek().is(",")) return items[0];
    while (tokens.take_if(",") && !tokens.peek().ends_line()) items.push_back(parse_expression(tokens));
    return make(ir::Op::List, std::move(items));
}

ir::Op operator_for(const std::string& symbol, std::size_t operands) {
    using ir::Op;
    if (symbol == ",") return Op::List;
    if (symbol == "if" && operands == 3) return Op::Select;
    const std::vector<Op> unary = {Op::Negate, Op::Not, Op::BitNot};
    const std::vector<Op> binary = {Op::Add,        Op::Subtract, Op::Multiply,     Op::Divide,  Op::FloorDivide,
                                    Op::Modulo,     Op::Power,    Op::Minimum,      Op::Maximum, Op::ShiftLeft,
                                    Op::ShiftRight, Op::BitAnd,   Op::BitOr,        Op::BitXor,  Op::Less,
                                    Op::LessEqual,  Op::Greater,  Op::GreaterEqual, Op::Equal,   Op::NotEqual,
                                    Op::And,        Op::Or};
    for (const Op op : operands == 1 ? unary : binary)
        if ((operands == 1 || operands == 2) && trim(operator_symbol(op)) == symbol) return op;
    refuse({}, cat("there is no operator '{}' with {} {}", symbol, operands, operands == 1 ? "operand" : "operands"));
}

Expression named_node(ir::Op op, const std::string& name, const std::vector<Expression>& parts) {
    return as_brief_guest([&] {
        return ExpressionAccess::wrap(
            ir::make({.op = op, .name = parse::checked_name(name), .args = ExpressionAccess::unwrap(parts)}));
    });
}

}  // namespace

Expression::Expression(const std::string& text)
    : Expression(as_guest([&] { return ExpressionAccess::wrap(parse::parse_string(text, parse_open_tuple)); })) {}

Expression::Expression(const Scalar& number) : node_(ir::to_literal(number)) {}

Expression Expression::variable(const std::string& name) {
    return named_node(ir::Op::Variable, name, {});
}

Expression Expression::element(const std::string& array, const std::vector<Expression>& subscripts) {
    if (subscripts.size() > limits::list_length)
        refuse({}, cat("an array may have at most {} axes", limits::list_length));
    return named_node(ir::Op::Element, array, subscripts);
}

Expression Expression::call(const std::string& name, const std::vector<Expression>& arguments) {
    return named_node(ir::Op::Call, name, arguments);
}

Expression Expression::operation(const std::string& symbol, const std::vector<Expression>& operands) {
    return as_brief_guest([&] {
        const std::vector<ir::Expr> nodes = ExpressionAccess::unwrap(operands);
        if (symbol == "::" && nodes.size() == 3) {
            const auto part = [](const ir::Expr& node) {
                return node->op == ir::Op::List && node->args.empty() ? nullptr : node;
            };
            return ExpressionAccess::wrap(parse::make_range(mapped(nodes, part), {}));
        }
        if (symbol != ":") return ExpressionAccess::wrap(make(operator_for(symbol, nodes.size()), nodes));
        if (nodes.size() != 2 || nodes[0]->op != ir::Op::List) refuse({}, "a slice is a tuple of inames and a cell");
        return ExpressionAccess::wrap(parse::make_slice(nodes[0], nodes[1], {}));
    });
}

std::string Expression::to_string() const {
    return as_brief_guest([&] { return ir::to_string(node_); });
}

}  // namespace polyc
