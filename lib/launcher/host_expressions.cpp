#include "launcher/host_expressions.h"

#include <array>
#include <limits>

#include "support/scalar_types.h"

namespace polyc::launcher {
namespace {

using ir::Expr;
using ir::Op;

/// Empty for an operator that C++ spells as one.
std::string_view function_for(const Expr& expr) {
    static const std::map<Op, std::string_view> operators = {
        {Op::Select, "choose"},        {Op::FloorDivide, "floor_div"}, {Op::Modulo, "floor_mod"},
        {Op::Power, "power"},          {Op::Minimum, "minimum"},       {Op::Maximum, "maximum"},
        {Op::ShiftLeft, "shift_left"}, {Op::ShiftRight, "shift_right"}};
    static const std::map<std::string, std::string_view> calls = {{"abs", "absolute"},        {"min", "minimum"},
                                                                  {"max", "maximum"},         {"cdiv", "cdiv"},
                                                                  {"pow2_ceil", "pow2_ceil"}, {"address", "address"}};
    if (expr->op == Op::Call && calls.contains(expr->name)) return calls.at(expr->name);
    return operators.contains(expr->op) ? operators.at(expr->op) : "";
}

bool is_literal(const Expr& expr) {
    return expr->op == Op::Integer || expr->op == Op::Boolean;
}

/// Only what C++ and the reader are sure to agree on. Everything else gets brackets.
bool binds_tighter(Op inner, Op outer, bool is_left) {
    const auto level = [](Op op) {
        if (op == Op::Multiply) return 4;
        if (op == Op::Add || op == Op::Subtract) return 3;
        if (is_comparison(op)) return 2;
        return op == Op::And || op == Op::Or ? 1 : 0;
    };
    if (level(inner) == 0 || level(outer) == 0) return false;
    return level(inner) > level(outer) || (is_left && inner == outer && !is_comparison(inner));
}

}  // namespace

std::string host_expression(const Expr& expr, const std::function<std::string(const std::string&)>& spell) {
    if (expr->op == Op::Variable) return spell(expr->name);
    if (is_literal(expr))
        return expr->integer == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : cat("{}", expr->integer);
    const auto& args = expr->args;
    const auto print = [&](const Expr& arg) { return host_expression(arg, spell); };
    if (const std::string_view function = function_for(expr); !function.empty()) {
        if (expr->op != Op::Call || args.size() <= 2) return cat("{}({})", function, join(args, ", ", print));
        return cat("{}({}, {})", function, print(with_args(expr, {args.begin(), args.end() - 1})), print(args.back()));
    }
    if (expr->op < Op::Negate || expr->op > Op::Or || expr->op == Op::Divide)
        refuse(expr->where, cat("a launcher cannot compute {}", to_string(expr)));
    const auto operand = [&](std::size_t i) {
        const Expr& arg = args[i];
        // Between two literals, the operator would be C++'s own.
        if (i == 0 && all_of(args, is_literal)) return cat("Int({})", print(arg));
        const bool is_atom = arg->args.empty() || !function_for(arg).empty();
        return is_atom || binds_tighter(arg->op, expr->op, i == 0) ? print(arg) : cat("({})", print(arg));
    };
    if (args.size() == 1) return cat("{}{}", expr->op == Op::Not ? "!" : operator_symbol(expr->op), operand(0));
    const std::string_view symbol = expr->op == Op::And ? "&&" : expr->op == Op::Or ? "||" : operator_symbol(expr->op);
    return cat("{} {} {}", operand(0), symbol, operand(1));
}

std::string string_literal(std::string_view text) {
    std::string literal = "\"";
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        literal +=
            byte < ' ' || byte > '~' || c == '"' || c == '\\' || c == '?' ? cat("\\{:03o}", byte) : std::string(1, c);
    }
    return literal + '"';
}

std::string_view host_type(Type type) {
    return facts_of(type).host;
}

std::string host_type_declarations() {
    std::string text;
    for (const TypeFacts& facts : all_types())
        if (facts.host.starts_with("struct ")) text += cat("{};\n", facts.host);
    return text;
}

}  // namespace polyc::launcher
