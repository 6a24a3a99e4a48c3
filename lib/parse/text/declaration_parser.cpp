#include "parse/text/declaration_parser.h"

#include "parse/text/expression_parser.h"
#include "parse/text/list_parser.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

std::vector<Expr> parse_tuple(TokenStream& tokens) {
    const Expr value = parse_expression(tokens);
    return value->op == Op::List ? value->args : std::vector{value};
}

void parse_shape(TokenStream& tokens, Declaration& declaration) {
    declaration.has_batch_axes = declaration.role == ir::Variable::Role::Argument && tokens.take_if("...");
    std::vector<Expr>& shape = declaration.shape.emplace();
    while ((declaration.has_batch_axes && shape.empty()) || !tokens.take_if("]")) {
        shape.push_back(parse_expression(tokens));
        if (!tokens.peek().is("]") && !tokens.take_if(",")) tokens.refuse_next("',' or ']'");
    }
}

/// One of the words after an array's shape, if there is any.
bool parse_attribute(TokenStream& tokens, Declaration& array) {
    if (tokens.take_if("strided")) return array.is_strided = true;
    if (tokens.take_if("in_buffer")) return array.is_in_buffer = true;
    if (tokens.take_if("may_alias")) {
        append(array.may_alias, take_names(tokens, "the name of an input"));
    } else if (tokens.take_if("strides")) {
        array.strides = parse_tuple(tokens);
    } else if (tokens.take_if("offset")) {
        array.start = parse_expression(tokens);
    } else {
        return false;
    }
    return true;
}

Type parse_computed_type(TokenStream& tokens) {
    const Name name = take_name(tokens, "a type");
    const auto type = parse_type(name.text);
    if (!type || is_narrow_float(*type) || is_complex(*type))
        refuse(name.where, "a function takes and gives f32, f64, bool or an integer type, such as i32");
    return *type;
}

RuleSyntax parse_rule_head(TokenStream& tokens) {
    RuleSyntax rule{take_name(tokens, "a rule's name")};
    if (tokens.take_if("(") && !tokens.take_if(")")) {
        for (const auto& parameter : take_names(tokens, "a parameter")) {
            if (contains(rule.parameters, parameter.text))
                refuse(parameter.where, cat("'{}' is listed twice", parameter.text));
            rule.parameters.push_back(parameter.text);
        }
        tokens.expect(")");
    }
    tokens.expect(":=");
    return rule;
}

}  // namespace

DomainSyntax parse_domain(TokenStream& tokens) {
    const Token& first = tokens.peek();
    if (first.is("[")) {
        take_bracketed_names(tokens, "a parameter");
        tokens.expect("->");
    }
    tokens.expect("{");
    DomainSyntax domain;
    do {
        // isl lets a tuple have a name, which means nothing here.
        if (tokens.peek().kind == Token::Kind::Name && tokens.peek(1).is("[")) tokens.take();
        const Token& tuple = tokens.peek();
        const auto inames = tuple.is(":") ? std::vector<Name>() : take_bracketed_names(tokens, "an iname");
        const auto is_same = [](const Name& a, const Name& b) { return a.text == b.text; };
        if (domain.constraints &&
            !std::equal(inames.begin(), inames.end(), domain.inames.begin(), domain.inames.end(), is_same))
            refuse(tokens.since(tuple), "the parts of one domain must list the same inames");
        domain.inames = inames;
        const Expr part = tokens.take_if(":") && !tokens.peek().is("}") ? parse_constraints(tokens) : ir::boolean(true);
        domain.constraints = domain.constraints ? make(Op::Or, {domain.constraints, part}, part->where) : part;
    } while (tokens.take_if(";") && !tokens.peek().is("}"));
    tokens.expect("}");
    domain.where = tokens.since(first);
    return domain;
}

AssumptionSyntax parse_assumption(TokenStream& tokens) {
    const Token& first = tokens.peek();
    const Expr constraints = parse_assumed(tokens);
    return {constraints, tokens.since(first)};
}

std::vector<Declaration> parse_variables(TokenStream& tokens, ir::Variable::Role role) {
    const std::vector<Name> names = take_names(tokens, "a name");
    Declaration declaration{.role = role};
    tokens.expect(":");
    declaration.type = take_name(tokens, "a type");
    if (tokens.take_if("[")) parse_shape(tokens, declaration);
    if (role == ir::Variable::Role::Argument && declaration.shape) {
        while (parse_attribute(tokens, declaration)) continue;
    } else if (role == ir::Variable::Role::Temporary && tokens.peek().kind == Token::Kind::Name) {
        const auto space = ir::parse_address_space(tokens.peek().text);
        if (!space) tokens.refuse_next("private, local or global");
        declaration.space = *space;
        tokens.take();
    }
    if (role == ir::Variable::Role::Table || (role == ir::Variable::Role::Temporary && tokens.peek().is("="))) {
        tokens.expect("=");
        declaration.values = parse_expression(tokens);
    }
    return mapped(names, [&](const Name& name) {
        declaration.name = name;
        return declaration;
    });
}

Declaration parse_size(TokenStream& tokens) {
    Declaration declaration{.name = take_name(tokens, "a name")};
    tokens.expect(":");
    declaration.type = take_name(tokens, "a type");
    tokens.expect("=");
    declaration.formula = parse_expression(tokens);
    return declaration;
}

TypeConstraint parse_type_constraint(TokenStream& tokens) {
    TypeConstraint constraint{take_name(tokens, "a type variable")};
    tokens.expect("in");
    for (const auto& name : take_names(tokens, "a type")) {
        const auto type = parse_type(name.text);
        if (!type)
            Refusal(name.where, cat("there is no type '{}'", name.text)).suggest(name.text, all_type_names()).raise();
        constraint.allowed.push_back(*type);
    }
    return constraint;
}

RuleSyntax parse_rule(TokenStream& tokens) {
    RuleSyntax rule = parse_rule_head(tokens);
    rule.body = parse_expression(tokens);
    return rule;
}

ReductionSyntax parse_reduction(TokenStream& tokens) {
    ReductionSyntax reduction{parse_rule_head(tokens)};
    const Name& name = reduction.function.name;
    const std::vector<Expr> results = parse_tuple(tokens);
    reduction.function.body = make(Op::List, results);
    if (results.empty() || reduction.function.parameters.size() != 2 * results.size())
        refuse(name.where, "a reduction takes two tuples and gives one, as in f(a1, b1, a2, b2) := (a1 + a2, b1 * b2)");
    for (bool is_open = tokens.take_if("{"); is_open; is_open = !tokens.take_if("}")) {
        if (tokens.take_if("identity")) {
            tokens.expect("=");
            reduction.identity = parse_tuple(tokens);
        } else if (tokens.take_if("commutative")) {
            reduction.is_commutative = true;
        } else {
            tokens.refuse_next("identity or commutative");
        }
        if (!tokens.peek().is("}")) tokens.expect(",");
    }
    if (reduction.identity.size() != results.size())
        Refusal(name.where, cat("'{}' needs an identity with one value for each of its results", name.text))
            .help("it is the result over nothing, as in {identity=(0, 1)}")
            .raise();
    return reduction;
}

FunctionSyntax parse_function(TokenStream& tokens) {
    FunctionSyntax function{take_name(tokens, "a function's name")};
    tokens.expect("(");
    while (!tokens.take_if(")")) {
        function.parameters.push_back(parse_computed_type(tokens));
        if (!tokens.peek().is(")")) tokens.expect(",");
    }
    tokens.expect(":");
    function.result = parse_computed_type(tokens);
    return function;
}

}  // namespace polyc::parse
