#include "parse/names/expressions.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/index_math.h"
#include "ir/types/combiners.h"
#include "ir/types/complex.h"
#include "ir/types/typing.h"
#include "parse/constants.h"
#include "parse/declarations.h"
#include "parse/subscripts.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

/// `any` is the maximum of its truth values, and `all` their minimum. That holds for the identities too.
Expr truth_reduction(const Expr& call, const Expr& inames, const Expr& value) {
    const Expr extreme = ir::make({.op = Op::Reduce,
                                   .name = call->name == "any" ? "max" : "min",
                                   .args = {inames, cast(value, Type::Bool)},
                                   .where = call->where});
    return make(Op::Greater, {extreme, ir::integer(0)}, call->where);
}

/// The inames that reductions bind around the Variable `name`.
NameSet reduced_around(const Expr& body, const std::string& name) {
    NameSet reduced;
    visit(body, [&](const Expr& node) {
        if (node->op == Op::Reduce && variables_in(node).contains(name)) reduced.merge(variables_in(node->args[0]));
        AnalysisBudget::check();
    });
    return reduced;
}

/// Put into the body, such an argument would mean the reduction's own loop.
void refuse_captured_inames(const Expr& applied) {
    for (std::size_t i = 1; i < applied->args.size(); ++i)
        for (const auto& iname :
             reduced_around(inline_rules(applied->args[0]), ir::rule_parameter(applied->name, i - 1)))
            if (ir::free_variables_in(inline_rules(applied->args[i])).contains(iname))
                Refusal(applied->where,
                        cat("the rule '{}' reduces over '{}', which its argument uses too", applied->name, iname))
                    .help("give the rule's reduction an iname of its own")
                    .raise();
}

Expr cast_to(const std::string& name, const Expr& value, const Location& where) {
    const auto type = parse_type(name);
    return ir::make({.op = Op::Cast,
                     .name = type ? "" : cat("{}{}", ir::to_type_variable, name),
                     .type = type,
                     .args = {value},
                     .where = where});
}

Expr call_function(const Expr& call, const FunctionSyntax& function, std::vector<Expr> args) {
    expect_arguments(call, args, function.parameters.size());
    for (std::size_t i = 0; i < args.size(); ++i) args[i] = cast(args[i], function.parameters[i]);
    return ir::make({.op = Op::Call,
                     .name = cat("{}{}", ir::user_function, call->name),
                     .type = function.result,
                     .args = std::move(args),
                     .where = call->where});
}

}  // namespace

const std::vector<Expr>& expect_arguments(const Expr& call, const std::vector<Expr>& args, std::size_t count) {
    if (args.size() != count)
        refuse(call->where, cat("'{}' takes {}, not {}", call->name, count_of(count, "argument"), args.size()));
    return args;
}

Expr ExpressionResolver::resolve(const Expr& expr, const ir::Substitution& parameters) {
    switch (expr->op) {
        case Op::Variable:
            if (parameters.contains(expr->name)) return parameters.at(expr->name);
            if (kernel_.inames.contains(expr->name)) return expr;
            if (kernel_.rules.contains(expr->name)) return use_rule(expr, {});
            if (!kernel_.variables.contains(expr->name) && named_constant(expr)) return named_constant(expr);
            return resolve_access(expr, parameters);
        case Op::None: return expr;
        case Op::Element: return resolve_access(expr, parameters);
        case Op::Call: return resolve_call(expr, parameters);
        case Op::Slice:
        case Op::Reduce: refuse(expr->where, "only a kernel takes a slice, and its call is a whole instruction");
        case Op::String:
        case Op::List:
        case Op::Dict:
        case Op::Keyword: refuse(expr->where, "this has no meaning in an instruction");
        default: return fold_constants(with_args(expr, resolve_all(expr->args, parameters)));
    }
}

Expr ExpressionResolver::resolve_access(const Expr& expr, const ir::Substitution& parameters, bool takes_ranges) {
    const std::string& name = expr->name;
    if (kernel_.inames.contains(name) || kernel_.rules.contains(name) || parameters.contains(name))
        refuse(expr->where, cat("'{}' is not an array", name));
    const ir::Variable& variable = scope_.variable_accessed_by(expr);
    const std::vector<Expr>& shape = variable.shape;
    if (is_linear(expr) && !shape.empty()) {
        if (shape.size() > 1 && contains(shape, nullptr))
            refuse(expr->where, cat("'{0}[[...]]' counts through the cells of '{0}', so declare its shape", name));
        return element(name, subscripts_at(resolve(expr->args[0]->args[0], parameters), shape), expr->where);
    }
    if (shape.size() != expr->args.size())
        Refusal(expr->where, cat("'{}' takes {}, not {}", name, count_of(shape.size(), "subscript"), expr->args.size()))
            .note(variable.where, "it gets its shape here")
            .raise();
    std::vector<Expr> subscripts;
    for (const auto& subscript : expr->args) {
        if (subscript->op != Op::Slice || !takes_ranges) {
            subscripts.push_back(resolve(subscript, parameters));
            continue;
        }
        const Expr range = with_args(subscript, resolve_all(subscript->args, parameters));
        subscripts.push_back(counted_range(range, subscripts.size(), shape[subscripts.size()]));
    }
    return element(name, std::move(subscripts), expr->where);
}

std::vector<Expr> ExpressionResolver::resolve_all(const std::vector<Expr>& exprs, const ir::Substitution& parameters) {
    return mapped(exprs, [&](const auto& expr) { return resolve(expr, parameters); });
}

Expr ExpressionResolver::resolve_indexof(const Expr& call, const ir::Substitution& parameters) {
    const Expr& cell = expect_arguments(call, call->args, 1)[0];
    if (cell->op != Op::Element) refuse(cell->where, "indexof takes a cell of an array, as in indexof(a[i, j])");
    const std::vector<Expr> subscripts = resolve_access(cell, parameters)->args;
    std::vector<Expr> shape = kernel_.variable(cell->name).shape;
    if (shape.size() > 1 && contains(shape, nullptr)) {
        if (kernel_.variable(cell->name).is_temporary())
            refuse(cell->where, cat("indexof needs the shape of '{}', so declare it", cell->name));
        shape = syntax_.indexed_shapes.try_emplace(cell->name, shape).first->second;
        // The kernel is built again once the shape is known.
        if (contains(shape, nullptr)) return subscripts.back();
    }
    return position_of(subscripts, shape);
}

Expr ExpressionResolver::resolve_call(const Expr& call, const ir::Substitution& parameters) {
    const std::string& name = call->name;
    if (is_complex_literal(call)) return call;
    if (kernel_.rules.contains(name)) return use_rule(call, resolve_all(call->args, parameters));
    if ((name == "reduce" || name == "simul_reduce") && !call->args.empty())
        return resolve_reduction(ir::make({.op = Op::Call,
                                           .name = reduction_named(call->args[0]),
                                           .args = {call->args.begin() + 1, call->args.end()},
                                           .where = call->where}),
                                 parameters);
    if (is_reduction(name) || scope_.reductions().contains(name)) return resolve_reduction(call, parameters);

    if (name == "indexof" && !scope_.functions().contains(name)) return resolve_indexof(call, parameters);
    if (name == ir::bit_cast.name && !scope_.functions().contains(name)) {
        const Expr& type = expect_arguments(call, call->args, 2)[0];
        if (type->op != Op::Variable || !names_type(type->name))
            refuse(type->where, "bitcast takes a type first, as in bitcast(u32, x)");
        return with_args(
            call, {resolve_all({call->args[1]}, parameters)[0], cast_to(type->name, ir::integer(0), type->where)});
    }

    const std::vector<Expr> args = resolve_all(call->args, parameters);
    if (scope_.functions().contains(name)) return call_function(call, *scope_.functions().at(name), args);
    static const std::map<std::string, Op> operators = {
        {"minimum", Op::Minimum}, {"maximum", Op::Maximum}, {"pow", Op::Power}};
    if (operators.contains(name)) return make(operators.at(name), expect_arguments(call, args, 2), call->where);
    if (name == "if") return make(Op::Select, expect_arguments(call, args, 3), call->where);
    if (name == "complex" || is_made_of_parts(call))
        return fold_constants(
            with(with_args(call, expect_arguments(call, args, 2)), &ir::Node::name, ir::complex_of_parts.name));
    if (names_type(name)) return cast_to(name, expect_arguments(call, args, 1)[0], call->where);
    if (const auto arity = ir::function_arity(name)) return with_args(call, expect_arguments(call, args, *arity));

    Refusal refusal(call->where, cat("there is no function or rule '{}'", name));
    if (callees_.contains(name)) refusal.help("a call of a kernel is a whole instruction").raise();
    if (kernel_.variables.contains(name)) refusal.help(cat("an array is indexed as {}[...]", name)).raise();
    std::vector<std::string> known = ir::function_names();
    append(known, keys(kernel_.rules));
    append(known, split("bitcast complex indexof minimum maximum pow sum product min max argmin argmax any all", ' '));
    refusal.suggest(name, known).raise();
}

bool ExpressionResolver::names_type(const std::string& name) const {
    return parse_type(name) || kernel_.type_variables.contains(name);
}

/// Of the first argument of `reduce`.
std::string ExpressionResolver::reduction_named(const Expr& operation) {
    if (operation->op == Op::Variable &&
        (is_reduction(operation->name) || scope_.reductions().contains(operation->name)))
        return operation->name;
    const std::string text = to_string(operation);
    const bool adds = text == "segmented(sum)";
    if (!adds && text != "segmented(product)") refuse(operation->where, cat("there is no reduction '{}'", text));
    std::string name = adds ? "segmented_sum" : "segmented_product";
    if (scope_.reductions().contains(name)) refuse(operation->where, cat("this hides the reduction '{}'", name));
    const auto part = [&](std::size_t i) { return ir::variable(ir::rule_parameter(name, i)); };
    const Expr continued = make(adds ? Op::Add : Op::Multiply, {part(0), part(2)});
    kernel_.combiners[name] = ir::make_combiner(
        name, {ir::integer(adds ? 0 : 1), ir::integer(0)},
        {make(Op::Select, {part(3), part(2), continued}), make(Op::BitOr, {part(1), part(3)})}, false);
    return name;
}

void ExpressionResolver::define_combiner(const ReductionSyntax& reduction) {
    const auto& [name, names, body] = reduction.function;
    if (contains(expanding_, name.text)) refuse(name.where, cat("the reduction '{}' uses itself", name.text));
    expanding_.push_back(name.text);
    if (expanding_.size() > limits::nesting) refuse(name.where, "reductions nest too deeply here");
    ir::Substitution parameters;
    for (std::size_t i = 0; i < names.size(); ++i)
        parameters[names[i]] = ir::variable(ir::rule_parameter(name.text, i));
    const auto closed = [&](const std::vector<Expr>& exprs, const ir::Substitution& known) {
        std::vector<Expr> resolved = resolve_all(exprs, known);
        for (auto& expr : resolved) {
            expr = inline_rules(expr);
            visit(expr, [&](const Expr& node) {
                if (node->op == Op::Element || node->op == Op::Reduce ||
                    (node->op == Op::Variable && kernel_.inames.contains(node->name)))
                    Refusal(node->where, cat("a reduction can only use its own parameters, and not '{}'", node->name))
                        .help("pass the value as one more component of the tuple")
                        .raise();
            });
        }
        return resolved;
    };
    kernel_.combiners[name.text] = ir::make_combiner(name.text, closed(reduction.identity, {}),
                                                     closed(body->args, parameters), reduction.is_commutative);
    expanding_.pop_back();
}

Expr ExpressionResolver::resolve_reduction(const Expr& call, const ir::Substitution& parameters) {
    if (scope_.reductions().contains(call->name) && !kernel_.combiners.contains(call->name))
        define_combiner(*scope_.reductions().at(call->name));
    const auto combiner = kernel_.combiners.find(call->name);
    const bool has_combiner = combiner != kernel_.combiners.end();
    const bool has_index = call->name == "argmin" || call->name == "argmax";
    if (!has_index || call->args.size() != 2)
        expect_arguments(call, call->args, has_combiner ? combiner->second->results.size() : has_index ? 3 : 2);
    const Expr& head = call->args[0];
    std::vector<Expr> inames = head->op == Op::List ? head->args : std::vector{head};
    if (inames.empty() && (has_index || call->args.size() > 2)) refuse(head->where, "this reduction needs an iname");
    if (inames.empty()) return resolve(call->args[1], parameters);
    for (const auto& iname : inames) {
        if (iname->op == Op::Variable && kernel_.inames.contains(iname->name) && !parameters.contains(iname->name))
            continue;
        Refusal refusal(iname->where,
                        cat("'{}' is a reduction, and '{}' is not an iname", call->name, to_string(iname)));
        if (call->name == "min" || call->name == "max")
            refusal.help(cat("for two values, use {}imum(a, b)", call->name));
        refusal.suggest(iname->name, keys(kernel_.inames)).raise();
    }
    if (variables_in(head).size() != inames.size()) refuse(head->where, "an iname is listed twice");
    std::vector<Expr> args = {make(Op::List, inames, head->where)};
    append(args, resolve_all({call->args.begin() + 1, call->args.end()}, parameters));
    if (call->name == "any" || call->name == "all") return truth_reduction(call, args[0], args[1]);
    if (call->name == "min" || call->name == "max") warn_if_meant_as_scalar(call, inames, args[1]);
    if (has_combiner) args.push_back(ir::integer(1));
    if (has_index && args.size() == 2) {
        if (inames.size() > 1) expect_arguments(call, call->args, 3);
        args.push_back(inames[0]);
    }
    return ir::make({.op = Op::Reduce, .name = call->name, .args = std::move(args), .where = call->where});
}

/// In `min(i, n - 1)`, few mean a loop over i.
void ExpressionResolver::warn_if_meant_as_scalar(const Expr& call, const std::vector<Expr>& inames, const Expr& value) {
    const auto is_temporary = [&](const std::string& name) { return kernel_.variable(name).is_temporary(); };
    if (inames.size() > 1 || variables_in(value).contains(inames[0]->name) ||
        any_of(ir::variables_read({.values = {value}}), is_temporary))
        return;
    kernel_.warn(call->where,
                 cat("'{}' is a reduction over '{}', which its value does not use", call->name, inames[0]->name),
                 cat("for two values, use {}imum(a, b)", call->name));
}

Expr ExpressionResolver::use_rule(const Expr& use, const std::vector<Expr>& arguments) {
    const RuleSyntax& rule = *scope_.rules().at(use->name);
    expect_arguments(use, arguments, rule.parameters.size());
    if (contains(expanding_, use->name)) refuse(use->where, cat("the rule '{}' uses itself", use->name));
    if (!rule_bodies_.contains(use->name)) {
        expanding_.push_back(use->name);
        expanding_depth_ += rule.body->depth;
        if (expanding_.size() > limits::nesting || expanding_depth_ > limits::expression_depth)
            refuse(use->where, "rules nest too deeply here");
        ir::Substitution parameters;
        for (std::size_t i = 0; i < rule.parameters.size(); ++i)
            parameters[rule.parameters[i]] = ir::variable(ir::rule_parameter(use->name, i));
        rule_bodies_[use->name] = resolve(rule.body, parameters);
        expanding_depth_ -= rule.body->depth;
        expanding_.pop_back();
    }
    std::vector<Expr> args = {rule_bodies_.at(use->name)};
    append(args, arguments);
    Expr applied = ir::make({.op = Op::RuleUse, .name = use->name, .args = std::move(args), .where = use->where});
    AnalysisBudget::check();
    if (has_node(applied, Op::Reduce)) refuse_captured_inames(applied);
    return applied;
}

}  // namespace polyc::parse
