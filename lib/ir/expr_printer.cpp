#include "ir/expr.h"

#include "ir/types/complex.h"
#include "support/scalar_types.h"

namespace polyc::ir {
namespace {

/// Python's, from loosest to tightest.
int precedence(const Expr& expr) {
    switch (expr->op) {
        case Op::Select: return 1;
        case Op::Or: return 2;
        case Op::And: return 3;
        case Op::Not: return 4;
        case Op::BitOr: return 6;
        case Op::BitXor: return 7;
        case Op::BitAnd: return 8;
        case Op::ShiftLeft:
        case Op::ShiftRight: return 9;
        case Op::Add:
        case Op::Subtract: return 10;
        case Op::Multiply:
        case Op::Divide:
        case Op::FloorDivide:
        case Op::Modulo: return 11;
        case Op::Negate:
        case Op::BitNot: return 12;
        case Op::Power: return 13;
        case Op::Integer: return expr->integer < 0 ? 12 : 14;
        case Op::Float: return expr->real < 0 ? 12 : 14;
        default: return is_comparison(expr->op) ? 5 : 14;
    }
}

std::string operand(const Expr& expr, int least_precedence) {
    return precedence(expr) < least_precedence ? cat("({})", to_string(expr)) : to_string(expr);
}

std::string target_text(const Expr& cast) {
    if (cast->type) return std::string(type_name(*cast->type));
    if (cast->name.starts_with(to_type_variable)) return cast->name.substr(to_type_variable.size());
    return cat("typeof({})", cast->name);
}

std::string range_text(const std::vector<Expr>& parts) {
    if (parts.size() != 3) return ":";
    const auto text = [](const Expr& part) { return part->op == Op::None ? "" : to_string(part); };
    return cat("{}:{}{}{}", text(parts[0]), text(parts[1]), parts[2]->op == Op::None ? "" : ":", text(parts[2]));
}

std::string float_text(double value) {
    const std::string text = cat("{}", value);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::string_view operator_symbol(Op op) {
    static const std::map<Op, std::string_view> symbols = {
        {Op::Negate, "-"},     {Op::Not, "not "},        {Op::BitNot, "~"},        {Op::Add, "+"},
        {Op::Subtract, "-"},   {Op::Multiply, "*"},      {Op::Divide, "/"},        {Op::FloorDivide, "//"},
        {Op::Modulo, "%"},     {Op::Power, "**"},        {Op::Minimum, "minimum"}, {Op::Maximum, "maximum"},
        {Op::ShiftLeft, "<<"}, {Op::ShiftRight, ">>"},   {Op::BitAnd, "&"},        {Op::BitOr, "|"},
        {Op::BitXor, "^"},     {Op::Less, "<"},          {Op::LessEqual, "<="},    {Op::Greater, ">"},
        {Op::Equal, "=="},     {Op::GreaterEqual, ">="}, {Op::NotEqual, "!="},     {Op::And, "and"},
        {Op::Or, "or"},        {Op::Exists, "exists"},   {Op::Lane, "lane"},       {Op::InRange, "in_range"}};
    const auto found = symbols.find(op);
    return found == symbols.end() ? "" : found->second;
}

std::string to_string(const std::vector<Expr>& exprs) {
    return join(exprs, ", ", [](const Expr& expr) { return to_string(expr); });
}

std::string to_string(const Expr& expr) {
    const auto& args = expr->args;
    const int own = precedence(expr);
    switch (expr->op) {
        case Op::Integer:
            return expr->type == Type::U64 ? cat("{}", static_cast<std::uint64_t>(expr->integer))
                                           : cat("{}", expr->integer);
        case Op::Float: return float_text(expr->real);
        case Op::Boolean: return expr->integer != 0 ? "True" : "False";
        case Op::None: return "None";
        case Op::Slice: return range_text(args);
        case Op::String: return cat("\"{}\"", expr->name);
        case Op::Variable: return expr->name;
        case Op::Element: return args.empty() ? expr->name : cat("{}[{}]", expr->name, to_string(args));
        case Op::Call:
            if (is_made_of_parts(expr)) return cat("complex({})", to_string(args));
            if (expr->name == bit_cast.name && (expr->type || (args.size() == 2 && args[1]->op == Op::Cast)))
                return cat("bitcast({}, {})", target_text(expr->type ? expr : args[1]), to_string(args[0]));
            [[fallthrough]];
        case Op::Reduce: return cat("{}({})", expr->name, to_string(args));
        case Op::RuleUse: return cat("{}({})", expr->name, to_string({args.begin() + 1, args.end()}));
        case Op::Cast: return cat("{}({})", target_text(expr), to_string(args[0]));
        case Op::Resized:
        case Op::Checked: return cat("i{}({})", expr->integer, to_string(args[0]));
        case Op::List: return cat("[{}]", to_string(args));
        case Op::Dict: return cat("{{{}}}", to_string(args));
        case Op::Keyword: return cat("{}={}", expr->name, to_string(args[0]));
        case Op::Select: return cat("{} if {} else {}", operand(args[1], 2), operand(args[0], 2), operand(args[2], 1));
        case Op::Negate:
        case Op::Not:
        case Op::BitNot: return cat("{}{}", operator_symbol(expr->op), operand(args[0], own));
        case Op::Power: return cat("{}**{}", operand(args[0], own + 1), operand(args[1], own - 1));
        case Op::Minimum:
        case Op::Maximum:
        case Op::Exists:
        case Op::Lane:
        case Op::InRange: return cat("{}({})", operator_symbol(expr->op), to_string(args));
        default:
            return cat("{} {} {}", operand(args[0], is_comparison(expr->op) ? own + 1 : own), operator_symbol(expr->op),
                       operand(args[1], own + 1));
    }
}

}  // namespace polyc::ir
