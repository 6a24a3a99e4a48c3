#include "parse/names.h"

#include "ir/types/complex.h"
#include "ir/types/functions.h"
#include "parse/declarations.h"
#include "parse/names/expressions.h"
#include "parse/names/parameters.h"
#include "parse/names/scope.h"
#include "parse/text/expression_parser.h"

namespace polyc::parse {
namespace {

using Role = ir::Variable::Role;

/// Resolves the two sides of a statement, which may be a call of a kernel.
class StatementResolver {
  public:
    StatementResolver(ir::Kernel& kernel, const Scope& scope, ExpressionResolver& expressions, const Callees& callees)
        : kernel_(kernel), scope_(scope), expressions_(expressions), callees_(callees) {}

    void resolve(Statement& statement) {
        for (const auto& loop : statement.loops)
            located_at(loop.first.where, [&] { kernel_.require_iname(loop.first.text); });
        for (const auto& iname : statement.options.inames)
            located_at(iname.where, [&] { kernel_.require_iname(iname.text); });
        const bool calls_kernel =
            statement.value && statement.value->op == Op::Call && callees_.contains(statement.value->name);
        for (auto& target : statement.targets) {
            const std::string& name = target.cell->name;
            if (kernel_.inames.contains(name) || kernel_.rules.contains(name))
                refuse(target.cell->where, cat("'{}' is {}, and cannot be assigned", name,
                                               kernel_.rules.contains(name) ? "a rule" : "an iname"));
            target.cell = calls_kernel && !target.swept ? resolve_part(target.cell)
                                                        : expressions_.resolve_access(target.cell, {});
            ir::Variable& variable = kernel_.variables.at(target.cell->name);
            if (variable.role == Role::Table)
                refuse(target.cell->where, cat("the table '{}' is read-only", variable.name));
            // A scalar that is written is an output with no axes.
            if (variable.role == Role::Argument) variable.is_array = true;
        }
        if (!statement.value) return;
        for (auto& target : statement.targets) {
            if (!target.swept) continue;
            if (!calls_kernel) refuse(target.swept->where, "only a call of a kernel can write a slice");
            require_swept_inames(target.swept);
        }
        if (!calls_kernel) {
            statement.value = expressions_.resolve(statement.value, {});
            return;
        }
        std::vector<Expr> args = statement.value->args;
        for (auto& arg : args)
            arg = arg->op == Op::Keyword ? with_args(arg, {resolve_passed(arg->args[0])}) : resolve_passed(arg);
        statement.value = with_args(statement.value, std::move(args));
    }

  private:
    void require_swept_inames(const Expr& list) const {
        for (const auto& iname : list->args) {
            if (iname->op != Op::Variable) refuse(iname->where, "a slice sweeps inames, as in [i, j]: a[i, j]");
            located_at(iname->where, [&] { kernel_.require_iname(iname->name); });
        }
        if (variables_in(list).size() != list->args.size()) refuse(list->where, "an iname is listed twice");
    }

    /// A cell, a cell with ranges among its subscripts, or a whole array.
    Expr resolve_part(const Expr& part) {
        if (part->op == Op::Element || scope_.rank_of(part->name) == 0)
            return expressions_.resolve_access(part, {}, true);
        const Expr all = make_range(std::vector<Expr>(3), part->where);
        return expressions_.resolve_access(
            element(part->name, std::vector(scope_.rank_of(part->name), all), part->where), {}, true);
    }

    Expr resolve_passed(const Expr& arg) {
        if (arg->op == Op::Element || (arg->op == Op::Variable && scope_.rank_of(arg->name) > 0))
            return resolve_part(arg);
        if (!is_slice(arg)) return expressions_.resolve(arg, {});
        require_swept_inames(arg->args[0]);
        const Expr& cell = arg->args[1];
        if (cell->op != Op::Element && cell->op != Op::Variable) refuse(cell->where, "only an array can be sliced");
        return with_args(arg, {arg->args[0], expressions_.resolve_access(cell, {})});
    }

    ir::Kernel& kernel_;
    const Scope& scope_;
    ExpressionResolver& expressions_;
    const Callees& callees_;
};

/// A transform's argument cannot add to a kernel, as an unknown name or a reduction would, and cannot use its rules.
void require_known_names(const Expr& expr, const ir::Kernel& kernel, const ir::Substitution& parameters) {
    visit(expr, [&](const Expr& node) {
        if (node->op != Op::Variable && node->op != Op::Element && node->op != Op::Call) return;
        if (node->op == Op::Variable && parameters.contains(node->name)) return;
        if (kernel.rules.contains(node->name) || (node->op == Op::Call && is_reduction(node->name)))
            refuse({}, cat("a rule or a reduction, such as '{}', cannot be used here", node->name));
        if (node->op == Op::Call || kernel.variables.contains(node->name) || named_constant(node)) return;
        if (node->op == Op::Element || !kernel.inames.contains(node->name))
            Refusal({}, cat("there is no variable or iname '{}'", node->name))
                .suggest(node->name, keys(kernel.variables))
                .raise();
    });
}

}  // namespace

KernelSyntax resolve_names(KernelSyntax syntax, ir::Kernel& kernel, const Callees& callees) {
    Scope scope(syntax, kernel);
    scope.declare_names();
    ExpressionResolver expressions(syntax, kernel, scope, to_name_set(keys(callees)));
    StatementResolver statements(kernel, scope, expressions, callees);
    for (auto& statement : syntax.statements) statements.resolve(statement);
    for (auto& branching : syntax.branchings)
        for (auto& condition : branching.conditions) condition = expressions.resolve(condition, {});
    scope.type_shapeless_arrays();
    for (const auto& declaration : syntax.declarations)
        if (declaration.role == Role::Temporary && declaration.values)
            add_initializer(syntax, kernel, declaration.name.text, declaration.values);
    find_parameters(syntax, kernel, scope, expressions);
    return syntax;
}

bool is_built_in(const std::string& name) {
    return is_reduction(name) || ir::function_arity(name) || parse_type(name) || name == ir::complex_of_parts.name ||
           contains(split("reduce simul_reduce minimum maximum pow if bitcast complex indexof", ' '), name);
}

Expr resolve_expression(const std::string& text, const ir::Kernel& kernel, const ir::Substitution& parameters) {
    const Expr expr = parse_string(text, parse_expression);
    require_known_names(expr, kernel, parameters);
    KernelSyntax syntax;
    ir::Kernel scratch = kernel;
    Scope scope(syntax, scratch);
    return with_parameters_as_variables(ExpressionResolver(syntax, scratch, scope).resolve(expr, parameters), scratch);
}

}  // namespace polyc::parse
