#include "parse/names/parameters.h"

#include "domain/budget.h"
#include "ir/index_math.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

using Role = ir::Variable::Role;

/// The names in constraints that no `exists` binds.
void free_names(const Expr& expr, NameSet bound, std::vector<Name>& names) {
    if (expr->op == Op::Exists) bound.merge(variables_in(expr->args[0]));
    if (expr->op == Op::Variable && !bound.contains(expr->name)) names.push_back({expr->name, expr->where});
    for (const auto& arg : expr->args) free_names(arg, bound, names);
}

/// A subscript that counts through a range, with the range's length in the counter's place.
Expr with_lengths(const Expr& subscript) {
    return rewrite(subscript, [](const Expr& node) {
        return node->op != Op::Slice ? node : node->args.empty() ? ir::integer(0) : node->args[0];
    });
}

Expr with_variables(const Expr& expr, const std::function<bool(const std::string&)>& is_chosen) {
    return rewrite(expr, [&](const Expr& node) {
        return node->op == Op::Element && is_chosen(node->name) ? ir::variable(node->name, node->where) : node;
    });
}

class ParameterFinder {
  public:
    ParameterFinder(KernelSyntax& syntax, ir::Kernel& kernel, Scope& scope, ExpressionResolver& expressions)
        : syntax_(syntax), kernel_(kernel), scope_(scope), expressions_(expressions) {}

    void run() {
        for (const auto& domain : syntax_.domains) mark_sizes(domain.constraints, "a domain");
        NameSet undefined;
        for (const auto& declaration : syntax_.declarations) {
            if (declaration.formula) undefined.insert(declaration.name.text);
            kernel_.variables.at(declaration.name.text).rewrite_sizes([&](const Expr& size) {
                mark_sizes(size, "a shape");
                return size;
            });
        }
        for (const auto& declaration : syntax_.declarations)
            if (declaration.formula) define_size(declaration, undefined);
        for (const auto& assumption : syntax_.assumptions) mark_sizes(assumption.constraints, "an assumption");
        for_each_expression(syntax_, [&](Expr& expr) {
            AnalysisBudget::check();
            visit(inline_rules(expr), [&](const Expr& node) {
                if (node->op != Op::Element) return;
                for (const auto& subscript : node->args)
                    if (const Expr index = as_index(subscript); is_index(index))
                        for (const auto& name : variables_in(index))
                            if (!kernel_.inames.contains(name)) mark_size({name, node->where}, "a subscript");
            });
        });
        for (auto& [name, variable] : kernel_.variables)
            if (variable.type && may_be_index(name)) variable.edit_argument().is_index = true;
        for_each_expression(syntax_, [&](Expr& expr) { expr = with_parameters_as_variables(expr, kernel_); });
    }

  private:
    /// `use` says what the name is wanted for.
    void mark_size(const Name& name, std::string_view use) {
        if (!kernel_.has_name(name.text)) scope_.add_variable(name, Role::Argument);
        const auto found = kernel_.variables.find(name.text);
        if (found == kernel_.variables.end() || found->second.role != Role::Argument || found->second.is_array ||
            !found->second.type_variable.empty() || !is_integer(found->second.type.value_or(plain_integer)))
            Refusal(name.where, cat("'{}' cannot be in {}: it is not an integer parameter", name.text, use))
                .note(scope_.where_declared(name.text), "it gets its meaning here")
                .raise();
        found->second.edit_argument().is_index = found->second.edit_argument().is_size = true;
    }

    void mark_sizes(const Expr& expr, std::string_view use) {
        std::vector<Name> names;
        free_names(expr, {}, names);
        for (const auto& name : names) {
            const auto found = kernel_.variables.find(name.text);
            const bool is_bound = found != kernel_.variables.end() && found->second.role == Role::Temporary &&
                                  found->second.shape.empty();
            if (use != "a domain" || (!kernel_.inames.contains(name.text) && !is_bound)) mark_size(name, use);
        }
    }

    bool may_be_index(const std::string& name) const {
        const ir::Variable& variable = kernel_.variable(name);
        const Type type = variable.type.value_or(plain_integer);
        return variable.role == Role::Argument && !variable.is_array && variable.type_variable.empty() &&
               is_integer(type) && type != Type::U64;
    }

    /// What a subscript would be if all its scalars that may be parameters were.
    Expr as_index(const Expr& subscript) const {
        return with_variables(with_lengths(subscript), [&](const std::string& name) { return may_be_index(name); });
    }

    /// A formula may use the sizes that are declared before it, so a launch can work them out in order.
    void define_size(const Declaration& declaration, NameSet& undefined) {
        Expr formula = declaration.formula;
        mark_size(declaration.name, "a 'size' line");
        if (formula->op == Op::Call && formula->name == "given") {
            const Expr& array = expect_arguments(formula, formula->args, 1)[0];
            if (array->op != Op::Variable || !contains(kernel_.arguments, array->name) ||
                !kernel_.variable(array->name).has_declared_shape)
                refuse(array->where, "'given' takes the name of an argument that is declared with a shape");
            formula = ir::element(array->name);
        } else {
            formula = rewrite(inline_rules(expressions_.resolve(formula, {})), [&](const Expr& node) {
                const bool is_name = node->op == Op::Element && node->args.empty();
                const bool is_operator = node->op >= Op::Select && node->op <= Op::Or && node->op != Op::Divide;
                if (!is_name && !is_operator && node->op != Op::Integer && node->op != Op::Boolean)
                    refuse(node->where, "a size is integer arithmetic on parameters, with conditions on them");
                if (!is_name) return node;
                if (undefined.contains(node->name))
                    refuse(node->where, cat("the size '{}' is used before its line", node->name));
                mark_size({node->name, node->where}, "a size");
                return ir::variable(node->name, node->where);
            });
        }
        kernel_.variables.at(declaration.name.text).edit_argument().formula = formula;
        undefined.erase(declaration.name.text);
    }

    KernelSyntax& syntax_;
    ir::Kernel& kernel_;
    Scope& scope_;
    ExpressionResolver& expressions_;
};

}  // namespace

void find_parameters(KernelSyntax& syntax, ir::Kernel& kernel, Scope& scope, ExpressionResolver& expressions) {
    ParameterFinder(syntax, kernel, scope, expressions).run();
}

Expr with_parameters_as_variables(const Expr& expr, const ir::Kernel& kernel) {
    return with_variables(expr, [&](const std::string& name) { return kernel.is_parameter(name); });
}

}  // namespace polyc::parse
