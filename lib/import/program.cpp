#include "import/program.h"

#include <cctype>

#include "domain/budget.h"
#include "import/passes/polynomials.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

class AccessFinder {
  public:
    explicit AccessFinder(const Program& program) : program_(program) {}

    void walk(const Statement& statement, Access at) {
        AnalysisBudget::check();
        at.statement = &statement;
        at.position = ++position_;
        if (statement.kind == Statement::Kind::Assign) {
            walk(statement.value, at);
            for (const auto& subscript : statement.target->args) walk(subscript, at);
            at.is_write = true;
            return add(statement.target, at);
        }
        if (statement.kind == Statement::Kind::Loop) {
            enter(statement.iname, at);
            if (statement.value) walk(statement.value, at);
            at.is_certain = at.is_certain && !statement.value;
            for (const auto& inner : statement.body) walk(inner, at);
            return;
        }
        walk(statement.value, at);
        for (const auto& inner : statement.body) walk(inner, narrowed(at, statement.value, true));
        for (const auto& inner : statement.otherwise) walk(inner, narrowed(at, statement.value, false));
    }

    std::vector<Access> found;

  private:
    void add(const Expr& cell, const Access& at) {
        found.push_back(at);
        found.back().cell = cell;
    }

    static Access narrowed(Access at, const Expr& condition, bool outcome) {
        at.domain = at.domain & ir::may_be(condition, outcome);
        at.is_certain = at.is_certain && ir::is_affine_condition(condition);
        return at;
    }

    void enter(const std::string& iname, Access& at) {
        for (const auto& bound : program_.bounds_of(iname)) {
            add(ir::element(bound), at);
            at.has_data_bounds = true;
        }
        const Set points = program_.points_of(iname);
        at.inames.push_back(iname);
        at.loops = at.loops & points;
        at.domain = at.domain & points;
    }

    void walk(const Expr& expr, const Access& at) {
        const auto& args = expr->args;
        if (expr->op == Op::Reduce) {
            Access inside = at;
            for (const auto& iname : args[0]->args) enter(iname->name, inside);
            return walk(args[1], inside);
        }
        const bool is_lazy = expr->op == Op::Select || expr->op == Op::And || expr->op == Op::Or;
        for (std::size_t i = 0; i < args.size(); ++i)
            walk(args[i], is_lazy && i > 0 ? narrowed(at, args[0], i == 1 && expr->op != Op::Or) : at);
        if (expr->op == Op::Element) add(expr, at);
    }

    const Program& program_;
    std::size_t position_ = 0;
};

}  // namespace

std::string Program::fresh(const std::string& like) {
    // With leading zeros, names sort in the order that they were made.
    return cat("{}#{:05}", base_name(like), ++names_made_);
}

std::string Program::add_temporary(const std::string& like, Type type, const Location& place) {
    std::string made = fresh(like);
    variables[made] = {.type = type, .where = place};
    return made;
}

std::string Program::add_argument(const std::string& like, Variable variable) {
    NameSet taken = to_name_set(arguments);
    arguments.push_back(claim_name(like, taken));
    variable.role = Variable::Role::Argument;
    variables[arguments.back()] = std::move(variable);
    return arguments.back();
}

Expr Program::add_size(const std::string& like, const Expr& formula, Type type) {
    for (const auto& size : sizes)
        if (same(variables.at(size).formula, formula)) return ir::variable(size);
    variables[sizes.emplace_back(fresh(like))] = {.role = Variable::Role::Size,
                                                  .type = type,
                                                  .is_parameter = true,
                                                  .formula = formula,
                                                  .where = where,
                                                  .host = {HostValue::Kind::Derived}};
    return ir::variable(sizes.back());
}

Expr Program::with_sizes(const Expr& expr) {
    if (is_comparison(expr->op) || expr->op == Op::And || expr->op == Op::Or || expr->op == Op::Not)
        return with_args(expr, mapped(expr->args, [&](const Expr& arg) { return with_sizes(arg); }));
    if (ir::is_affine(expr)) return expr;
    Expr fixed = ir::integer(0);
    for (const Term& term : terms_of(expr))
        if (const Expr part = product_of(term); has_only_parameters(part) && !ir::is_affine(part)) fixed = fixed + part;
    if (is_integer(fixed, 0)) return expr;
    fixed = ir::simplify(fixed);
    const std::vector<Expr> factors = factors_of(fixed);
    const bool is_plain =
        factors.size() <= 3 && all_of(factors, [](const Expr& factor) { return factor->op == Op::Variable; });
    const auto name_of = [&](const Expr& factor) {
        return variables.at(factor->name).label.empty() ? base_name(factor->name) : variables.at(factor->name).label;
    };
    return ir::simplify(expr - fixed + add_size(is_plain ? join(factors, "_", name_of) : "count", fixed, Type::I64));
}

Expr Program::presence_of(const std::string& array) {
    const Expr formula = ir::make({.op = Op::Call, .name = "given", .args = {ir::variable(array)}});
    Expr size = add_size("has_" + array, formula, Type::I32);
    const HostValue& pointer = variables.at(array).host;
    variables.at(size->name).host = {HostValue::Kind::Value, cat("({}) != 0", pointer.text), pointer.variables};
    variables.at(size->name).label = "has_" + array;
    variables.at(array).can_alias = false;
    return size;
}

bool Program::is_parameter(const std::string& candidate) const {
    return variables.contains(candidate) && variables.at(candidate).is_parameter;
}

bool Program::has_only_parameters(const Expr& expr) const {
    return !has_node(expr, Op::Element) && all_of(variables_in(expr), [&](const auto& v) { return is_parameter(v); });
}

Set Program::onto_parameters(const Set& set) const {
    return set.onto([&](const std::string& candidate) { return is_parameter(candidate); }).simplified();
}

Set Program::at_ordinary_sizes(Set points) const {
    constexpr std::int64_t ordinary_size = 16;
    for (const auto& size : points.names()) {
        if (!is_parameter(size)) continue;
        const Set large = points & Set{at_most(Affine::number(ordinary_size), Affine::name(size))};
        // A flag or a mode stays what it is.
        if (!large.is_empty() || !points.range(Affine::name(size)).high) points = large;
    }
    return points;
}

Set Program::points_of(const std::string& iname) const {
    return ir::may_be(loops.at(iname).domain, true);
}

NameSet Program::bounds_of(const std::string& iname) const {
    return filtered(variables_in(loops.at(iname).domain),
                    [&](const std::string& bound) { return variables.contains(bound) && !is_parameter(bound); });
}

void Program::assume(const Set& sizes) {
    if (context.implies(sizes)) return;
    assumptions.push_back(sizes.simplified());
    context = (context & sizes).simplified();
}

std::string base_name(const std::string& name) {
    return name.substr(0, name.find('#'));
}

std::string claim_name(const std::string& like, NameSet& taken) {
    static const NameSet reserved =
        to_name_set(split("and or not exists implies True False true false inf nan c_div c_mod", ' '));
    std::string base = like.empty() ? "unnamed" : base_name(like);
    for (char& c : base)
        if (std::isalnum(static_cast<unsigned char>(c)) == 0) c = '_';
    std::string name = base;
    for (int number = 1; reserved.contains(name) || !taken.insert(name).second; ++number)
        name = cat("{}_{}", base, number);
    return name;
}

void for_each_statement(Body& body, const std::function<void(Statement&)>& visitor) {
    for (auto& statement : body) {
        visitor(statement);
        for_each_statement(statement.body, visitor);
        for_each_statement(statement.otherwise, visitor);
    }
}

void rewrite_all(Body& body, const std::function<Expr(const Expr&)>& rewriter) {
    for_each_statement(body, [&](Statement& statement) {
        for (Expr* expr : {&statement.target, &statement.value})
            if (*expr) *expr = rewrite(*expr, rewriter);
    });
}

NameSet names_read(const Program& program, const Expr& expr) {
    NameSet names;
    visit(expr, [&](const Expr& node) {
        if (node->op == Op::Element) names.insert(node->name);
        if (node->op == Op::List)
            for (const auto& iname : node->args) names.merge(program.bounds_of(iname->name));
    });
    return names;
}

NameSet names_read(const Program& program, const Statement& statement) {
    NameSet names = statement.value ? names_read(program, statement.value) : NameSet();
    if (statement.kind == Statement::Kind::Loop) names.merge(program.bounds_of(statement.iname));
    if (statement.target)
        for (const auto& subscript : statement.target->args) names.merge(names_read(program, subscript));
    return names;
}

std::vector<Access> accesses_in(const Program& program, const Statement& statement, const Set& around) {
    AccessFinder finder(program);
    finder.walk(statement, {.loops = around, .domain = around});
    return std::move(finder.found);
}

std::vector<Access> all_accesses(const Program& program) {
    AccessFinder finder(program);
    for (const auto& statement : program.body) finder.walk(statement, {});
    return std::move(finder.found);
}

}  // namespace polyc::import
