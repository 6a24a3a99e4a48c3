#include "parse/text/expression_parser.h"

#include <charconv>

#include "ir/types/complex.h"
#include "parse/syntax.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

using Kind = Token::Kind;
using Operators = std::vector<std::pair<std::string_view, Op>>;

Expr number(const Token& token) {
    std::string text(token.text);
    std::erase(text, '_');
    if (token.kind == Kind::Float) {
        ir::Node node{.op = Op::Float, .where = token.where};
        if (text.back() == 'f') node.type = Type::F32;
        if (std::from_chars(text.data(), text.data() + text.size(), node.real).ec != std::errc())
            refuse(token.where, "this number is out of the range of f64");
        return make(std::move(node));
    }
    const char prefix = text.size() > 2 ? static_cast<char>(std::tolower(text[1])) : ' ';
    const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    std::uint64_t value = 0;
    const auto [end, error] =
        std::from_chars(text.data() + (base == 10 ? 0 : 2), text.data() + text.size(), value, base);
    if (error == std::errc::result_out_of_range) refuse(token.where, "this integer does not fit in 64 bits");
    if (error != std::errc() || end != text.data() + text.size()) refuse(token.where, "this is not a number");
    const Expr literal = ir::integer(static_cast<std::int64_t>(value), token.where);
    return literal->integer < 0 ? with_type(literal, Type::U64) : literal;
}

/// What the two syntaxes share.
class Parser {
  public:
    explicit Parser(TokenStream& tokens) : tokens_(tokens) {}

  protected:
    /// Counts one level of recursion that no bracket accounts for.
    template <class Parse>
    Expr nested(Parse parse) {
        if (++depth_ > 3 * limits::nesting) refuse(tokens_.peek().where, "this expression nests too deeply");
        Expr result = parse();
        --depth_;
        return result;
    }

    std::optional<Op> take_operator(const Operators& operators) {
        for (const auto& [symbol, op] : operators)
            if (tokens_.take_if(symbol)) return op;
        return std::nullopt;
    }

    template <class Operand>
    Expr left_chain(const Operators& operators, Operand operand) {
        const Token& first = tokens_.peek();
        Expr result = operand();
        while (const auto op = take_operator(operators)) {
            Expr right = operand();
            result = make(*op, {result, right}, tokens_.since(first));
        }
        return result;
    }

    Expr prefixed(Op op, const Token& first, const Expr& operand) { return make(op, {operand}, tokens_.since(first)); }

    template <class Item>
    std::vector<Expr> list_until(std::string_view closer, Item item) {
        std::vector<Expr> items;
        while (!tokens_.take_if(closer)) {
            items.push_back(item());
            if (!tokens_.peek().is(closer) && !tokens_.take_if(",")) tokens_.refuse_next(cat("',' or '{}'", closer));
        }
        return items;
    }

    Expr both(const Expr& a, const Expr& b, const Token& first) {
        return a ? make(Op::And, {a, b}, tokens_.since(first)) : b;
    }

    TokenStream& tokens_;
    int depth_ = 0;
};

const Operators comparisons = {{"<", Op::Less},          {"<=", Op::LessEqual}, {">", Op::Greater},
                               {">=", Op::GreaterEqual}, {"==", Op::Equal},     {"!=", Op::NotEqual}};
const Operators additions = {{"+", Op::Add}, {"-", Op::Subtract}};

class PythonParser : public Parser {
  public:
    using Parser::Parser;

    Expr expression() {
        return nested([&] {
            const Token& first = tokens_.peek();
            Expr value = disjunction();
            if (!tokens_.take_if("if")) return value;
            const Expr condition = disjunction();
            tokens_.expect("else");
            const Expr otherwise = expression();
            return make(Op::Select, {condition, value, otherwise}, tokens_.since(first));
        });
    }

    /// The lexer leaves these suffixes apart, since in a domain `2j` is twice `j`.
    Expr suffixed_number() {
        Token digits = tokens_.take();
        const Token& suffix = tokens_.peek();
        const bool is_decimal = digits.text.find_first_not_of("0123456789._eE+-") == std::string_view::npos;
        const bool is_imaginary = suffix.is("j") || suffix.is("J") || suffix.is("jf");
        if (!is_decimal || suffix.text.data() != digits.text.data() + digits.text.size() ||
            (!is_imaginary && !suffix.is("f")))
            return number(digits);
        const bool is_single = tokens_.take().text.back() == 'f';
        digits.kind = Kind::Float;
        digits.where = tokens_.since(digits);
        const Expr value = number(digits);
        if (!is_imaginary) return with_type(value, Type::F32);
        return ir::complex_literal(0, value->real, is_single ? std::optional(Type::C64) : std::nullopt, digits.where);
    }

    Expr primary() {
        const Token& first = tokens_.peek();
        if (first.kind == Kind::Integer || first.kind == Kind::Float) return suffixed_number();
        if (first.kind == Kind::String)
            return ir::make({.op = Op::String, .name = string_in(tokens_.take()), .where = first.where});
        if (first.kind == Kind::Name) return named(tokens_.take());
        if (tokens_.take_if("{")) return dictionary_or_set(first);
        const bool is_round = tokens_.take_if("(");
        if (!is_round && !tokens_.take_if("[")) tokens_.refuse_next("an expression");
        bool has_comma = false;
        std::vector<Expr> items = list_until(is_round ? ")" : "]", [&] {
            Expr value = expression();
            has_comma = has_comma || tokens_.peek().is(",");
            return value;
        });
        if (is_round && items.size() == 1 && !has_comma) return items[0];
        return make(Op::List, std::move(items), tokens_.since(first));
    }

  private:
    Expr disjunction() {
        static const Operators either = {{"or", Op::Or}, {"||", Op::Or}};
        static const Operators all = {{"and", Op::And}, {"&&", Op::And}};
        return left_chain(either, [&] { return left_chain(all, [&] { return inversion(); }); });
    }

    /// Where no operand follows it, `not` is a name like any other.
    bool at_negation() const {
        const Token& next = tokens_.peek(1);
        return next.kind == Kind::Symbol ? next.is("(") || next.is("-") || next.is("~") : !next.ends_line();
    }

    Expr inversion() {
        const Token& first = tokens_.peek();
        if (at_negation() && tokens_.take_if("not"))
            return prefixed(Op::Not, first, nested([&] { return inversion(); }));
        Expr left = arithmetic(0);
        Expr chain;
        while (const auto op = take_operator(comparisons)) {
            const Expr right = arithmetic(0);
            chain = both(chain, make(*op, {left, right}, tokens_.since(first)), first);
            left = right;
        }
        return chain ? chain : left;
    }

    Expr arithmetic(std::size_t level) {
        static const std::vector<Operators> levels = {
            {{"|", Op::BitOr}},  {{"^", Op::BitXor}},
            {{"&", Op::BitAnd}}, {{"<<", Op::ShiftLeft}, {">>", Op::ShiftRight}},
            additions,           {{"*", Op::Multiply}, {"/", Op::Divide}, {"//", Op::FloorDivide}, {"%", Op::Modulo}}};
        if (level == levels.size()) return factor();
        return left_chain(levels[level], [&] { return arithmetic(level + 1); });
    }

    Expr factor() {
        const Token& first = tokens_.peek();
        const auto operand = [&] { return nested([&] { return factor(); }); };
        if (tokens_.take_if("+")) return operand();
        if (tokens_.take_if("-")) return prefixed(Op::Negate, first, operand());
        if (tokens_.take_if("~")) return prefixed(Op::BitNot, first, operand());
        Expr base = primary();
        if (!tokens_.take_if("**")) return base;
        const Expr exponent = operand();
        return make(Op::Power, {base, exponent}, tokens_.since(first));
    }

    Expr named(const Token& token) {
        ir::Node node{.op = Op::Variable, .name = std::string(token.text)};
        if (tokens_.take_if("(")) {
            node.op = Op::Call;
            node.args = list_until(")", [&] { return argument(); });
        } else if (tokens_.take_if("[")) {
            node.op = Op::Element;
            const bool is_tuple = tokens_.peek().is("(");
            node.args = list_until("]", [&] { return subscript(); });
            // As in Python, `a[(i, j)]` is `a[i, j]`. Only the List of `a[[i]]` stays.
            if (is_tuple && node.args.size() == 1 && node.args[0]->op == Op::List)
                node.args = std::vector(node.args[0]->args);
            if (node.args.size() > limits::list_length)
                refuse(token.where, cat("an array may have at most {} axes", limits::list_length));
        } else if (token.is("True") || token.is("False")) {
            node = {.op = Op::Boolean, .integer = token.is("True") ? 1 : 0};
        }
        node.where = tokens_.since(token);
        return make(std::move(node));
    }

    Expr subscript() {
        const Token& first = tokens_.peek();
        const auto part = [&] {
            const Token& next = tokens_.peek();
            return next.is(":") || next.is(",") || next.is("]") ? nullptr : expression();
        };
        std::vector<Expr> parts = {first.is(":") ? nullptr : expression()};
        while (parts.size() < 3 && tokens_.take_if(":")) parts.push_back(part());
        if (parts.size() == 1) return parts[0];
        parts.resize(3);
        return make_range(std::move(parts), tokens_.since(first));
    }

    Expr argument() {
        if (tokens_.peek().kind != Kind::Name || !tokens_.peek(1).is("=")) return expression_or_slice();
        const Token& name = tokens_.take();
        tokens_.take();
        return ir::make(
            {.op = Op::Keyword, .name = std::string(name.text), .args = {expression_or_slice()}, .where = name.where});
    }

    Expr expression_or_slice() {
        const Token& first = tokens_.peek();
        Expr value = expression();
        if (!first.is("[") || value->op != Op::List || !tokens_.take_if(":")) return value;
        const Expr cell = nested([&] { return primary(); });
        return make_slice(value, cell, tokens_.since(first));
    }

    /// A set, such as `{"i", "j"}`, becomes a list.
    Expr dictionary_or_set(const Token& first) {
        std::vector<Expr> entries;
        bool is_set = false;
        list_until("}", [&] {
            entries.push_back(expression());
            if (entries.size() == 1) is_set = !tokens_.peek().is(":");
            if (is_set) return entries.back();
            tokens_.expect(":");
            return entries.emplace_back(expression());
        });
        return make(is_set ? Op::List : Op::Dict, std::move(entries), tokens_.since(first));
    }
};

class ConstraintParser : public Parser {
  public:
    using Parser::Parser;

    Expr formula() {
        static const Operators either = {{"or", Op::Or}, {"||", Op::Or}, {"|", Op::Or}};
        static const Operators all = {{"and", Op::And}, {"&&", Op::And}, {"&", Op::And}};
        return nested([&] {
            const Token& first = tokens_.peek();
            Expr left = left_chain(either, [&] { return left_chain(all, [&] { return literal(); }); });
            if (!tokens_.take_if("implies")) return left;
            const Expr right = formula();
            return make(Op::Or, {negation(left), right}, tokens_.since(first));
        });
    }

  private:
    Expr literal() {
        const Token& first = tokens_.peek();
        const bool starts_operand = tokens_.peek(1).kind == Kind::Name || tokens_.peek(1).is("(");
        if (tokens_.take_if("not") || tokens_.take_if("!"))
            return prefixed(Op::Not, first, nested([&] { return literal(); }));
        if (starts_operand && tokens_.take_if("exists")) return existential(first);
        return comparison();
    }

    Expr existential(const Token& first) {
        const bool is_bracketed = tokens_.take_if("(");
        std::vector<Expr> names;
        Expr body;
        do {
            const Token& name = tokens_.expect_name("a name");
            names.push_back(ir::variable(std::string(name.text), name.where));
            if (tokens_.take_if("=")) body = both(body, make(Op::Equal, {names.back(), sum()}), first);
        } while (tokens_.take_if(","));
        tokens_.expect(":");
        body = both(body, formula(), first);
        if (is_bracketed) tokens_.expect(")");
        return make(Op::Exists, {make(Op::List, names), body}, tokens_.since(first));
    }

    /// `a, b < c <= d` compares each of one list with each of the next.
    Expr comparison() {
        const Token& first = tokens_.peek();
        const auto operands = [&] {
            std::vector<Expr> list = {sum()};
            while (tokens_.take_if(",")) list.push_back(sum());
            return list;
        };
        const auto next_operator = [&] { return tokens_.take_if("=") ? Op::Equal : take_operator(comparisons); };
        std::vector<Expr> lefts = operands();
        Expr chain;
        while (const auto op = next_operator()) {
            const std::vector<Expr> rights = operands();
            for (const auto& left : lefts)
                for (const auto& right : rights)
                    chain = both(chain, make(*op, {left, right}, tokens_.since(first)), first);
            lefts = rights;
        }
        if (chain) return chain;
        if (lefts.size() > 1) tokens_.refuse_next("a comparison");
        const bool is_truth = lefts[0]->op == Op::Variable && (lefts[0]->name == "true" || lefts[0]->name == "false");
        return is_truth ? ir::boolean(lefts[0]->name == "true") : lefts[0];
    }

    Expr sum() {
        static const Operators products = {
            {"*", Op::Multiply}, {"/", Op::Divide}, {"//", Op::FloorDivide}, {"%", Op::Modulo}, {"mod", Op::Modulo}};
        return left_chain(additions, [&] { return left_chain(products, [&] { return factor(); }); });
    }

    Expr factor() {
        const Token& first = tokens_.peek();
        const auto operand = [&] { return nested([&] { return factor(); }); };
        if (tokens_.take_if("+")) return operand();
        if (tokens_.take_if("-")) return prefixed(Op::Negate, first, operand());
        if (tokens_.take_if("(")) return closed_by(")", formula());
        if (tokens_.take_if("[")) return floored(closed_by("]", sum()));
        if (first.kind == Kind::Integer) {
            Expr value = number(tokens_.take());
            const Token& next = tokens_.peek();
            const bool is_operator = next.is("and") || next.is("or") || next.is("mod") || next.is("implies");
            if ((next.kind != Kind::Name || is_operator) && !next.is("(")) return value;
            const Expr scaled = operand();
            return make(Op::Multiply, {value, scaled}, tokens_.since(first));
        }
        const std::string name(tokens_.expect_name("an integer or a name").text);
        if (tokens_.peek().is("["))
            Refusal(first.where, cat("a constraint cannot read the array '{}'", name))
                .help("read it into an integer temporary, and use that as the bound")
                .raise();
        if (!tokens_.take_if("(")) return ir::variable(name, first.where);
        return call(first, list_until(")", [&] { return nested([&] { return sum(); }); }));
    }

    Expr closed_by(std::string_view closer, Expr inside) {
        tokens_.expect(closer);
        return inside;
    }

    static Expr floored(const Expr& value) { return make(Op::FloorDivide, {value, ir::integer(1)}, value->where); }
    static Expr ceiled(const Expr& value) {
        return make(Op::Negate, {floored(make(Op::Negate, {value}))}, value->where);
    }

    Expr call(const Token& name, const std::vector<Expr>& args) {
        if (args.size() == 1 && name.is("floor")) return floored(args[0]);
        if (args.size() == 1 && name.is("ceil")) return ceiled(args[0]);
        if (args.size() == 2 && name.is("floord")) return floored(make(Op::Divide, args, tokens_.since(name)));
        if (args.size() == 2 && name.is("ceild")) return ceiled(make(Op::Divide, args, tokens_.since(name)));
        if (args.empty() || (!name.is("min") && !name.is("max")))
            refuse(tokens_.since(name), "constraints can call floor(x), ceil(x), min(a, b, ...) and max(a, b, ...)");
        Expr result = args[0];
        for (std::size_t i = 1; i < args.size(); ++i)
            result = make(name.is("min") ? Op::Minimum : Op::Maximum, {result, args[i]}, tokens_.since(name));
        return result;
    }
};

}  // namespace

Expr parse_expression(TokenStream& tokens) {
    return PythonParser(tokens).expression();
}

Expr parse_primary(TokenStream& tokens) {
    return PythonParser(tokens).primary();
}

Expr parse_constraints(TokenStream& tokens) {
    return ConstraintParser(tokens).formula();
}

Expr parse_assumed(TokenStream& tokens) {
    if (tokens.peek().is("[") && tokens.line_has("->")) {
        parse_primary(tokens);
        tokens.expect("->");
    }
    if (!tokens.take_if("{")) return parse_constraints(tokens);
    if (tokens.take_if("[")) tokens.expect("]");
    Expr constraints = tokens.take_if(":") && !tokens.peek().is("}") ? parse_constraints(tokens) : ir::boolean(true);
    while (tokens.take_if(";") && tokens.take_if(":"))
        constraints = make(Op::Or, {constraints, parse_constraints(tokens)}, constraints->where);
    tokens.expect("}");
    return constraints;
}

Expr parse_string(const std::string& text, Expr (*parser)(TokenStream&)) {
    try {
        TokenStream tokens(make_source("", text));
        const Expr parsed = parser(tokens);
        tokens.expect_line_end();
        if (tokens.peek().kind != Kind::End) tokens.refuse_next("nothing more");
        return rewrite(parsed, [](const Expr& node) { return with(node, &ir::Node::where, {}); });
    } catch (const Error& error) {
        refuse({}, cat("in \"{}\": {}", text.substr(0, 200), error.diagnostics().front().message));
    }
}

}  // namespace polyc::parse
