#include "parse/names/scope.h"

#include <cctype>

#include "parse/declarations.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

using Role = ir::Variable::Role;

bool names_type_variable(const std::string& name) {
    return name[0] >= 'A' && name[0] <= 'Z';
}

void declare_strides(ir::Variable& array, const Declaration& declaration) {
    ir::ArgumentFacts& facts = array.edit_argument();
    facts.has_declared_strides = true;
    facts.strides.assign(array.shape.size(), ir::integer(1));
    for (std::size_t axis = array.shape.size(); axis > 1; --axis)
        facts.strides[axis - 2] = facts.strides[axis - 1] * array.shape[axis - 1];
    if (declaration.strides) facts.strides = mapped(*declaration.strides, resolve_size);
    if (declaration.start) facts.start = resolve_size(declaration.start);
    if (facts.strides.size() != array.shape.size() || array.shape.empty())
        refuse(array.where, cat("'{}' needs at least one axis, and one stride for each", array.name));
}

}  // namespace

bool is_reduction(const std::string& name) {
    return name == "any" || name == "all" || ir::parse_reduction(name);
}

bool is_linear(const Expr& cell) {
    return cell->args.size() == 1 && cell->args[0]->op == Op::List && cell->args[0]->args.size() == 1;
}

void for_each_expression(KernelSyntax& syntax, const std::function<void(Expr&)>& action) {
    for (auto& statement : syntax.statements) {
        for (auto& target : statement.targets) action(target.cell);
        if (statement.value) action(statement.value);
    }
    for (auto& branching : syntax.branchings)
        for (auto& condition : branching.conditions) action(condition);
}

Scope::Scope(KernelSyntax& syntax, ir::Kernel& kernel)
    : syntax_(syntax), kernel_(kernel), ranked_(to_name_set(keys(kernel.variables))) {}

void Scope::declare_names() {
    for (const auto& domain : syntax_.domains)
        for (const auto& iname : domain.inames) kernel_.inames[claim(iname)] = {.where = iname.where};
    for (const auto& rule : syntax_.rules) {
        kernel_.rules[claim(rule.name)] = {rule.parameters, rule.name.where};
        rules_[rule.name.text] = &rule;
    }
    for (const auto& reduction : syntax_.reductions) reductions_[claim_callable(reduction.function.name)] = &reduction;
    for (const auto& function : syntax_.functions) functions_[claim_callable(function.name)] = &function;
    for (const auto& constraint : syntax_.type_constraints) declare_type_variable(constraint);
    shapeless_ = order_arguments();
    for (auto& declaration : syntax_.declarations) declare(declaration);
    kernel_.preambles = syntax_.preambles;
    if (!functions_.empty() && kernel_.preambles.empty())
        Refusal(syntax_.functions[0].name.where, cat("nothing defines '{}'", syntax_.functions[0].name.text))
            .help(R"x(give its CUDA in a line such as: preamble "__device__ float twice(float x) { return 2 * x; }")x")
            .raise();
    for (const auto& statement : syntax_.statements)
        for (const auto& target : statement.targets)
            if (target.is_declaration) declare_temporary(target);
    note_ranks();
}

void Scope::type_shapeless_arrays() {
    for (const auto& declaration : shapeless_) type_shapeless_array(declaration);
}

ir::Variable& Scope::add_variable(const Name& name, Role role) {
    if (role == Role::Argument) kernel_.arguments.push_back(name.text);
    return kernel_.variables[claim(name)] = {.name = name.text, .role = role, .where = name.where};
}

const ir::Variable& Scope::variable_accessed_by(const Expr& access) {
    const std::string& name = access->name;
    if (!kernel_.variables.contains(name)) add_variable({name, access->where}, Role::Argument);
    ir::Variable& variable = kernel_.variables.at(name);
    if (ranked_.insert(name).second) {
        variable.shape.resize(is_linear(access) && ranks_.contains(name) ? ranks_.at(name) : access->args.size());
        variable.is_array = access->op == Op::Element;
    }
    return variable;
}

std::size_t Scope::rank_of(const std::string& name) const {
    return ranked_.contains(name) ? kernel_.variable(name).shape.size() : ranks_.contains(name) ? ranks_.at(name) : 0;
}

const std::string& Scope::claim(const Name& name) {
    if (const auto [first, is_new] = claimed_.try_emplace(name.text, name.where); !is_new)
        Refusal(name.where, cat("'{}' is declared twice", name.text))
            .note(first->second, "the other declaration is here")
            .raise();
    return name.text;
}

const std::string& Scope::claim_callable(const Name& name) {
    if (is_reduction(name.text) || name.text == "reduce") refuse(name.where, cat("'{}' is built in", name.text));
    if (reductions_.contains(name.text) || functions_.contains(name.text) || rules_.contains(name.text))
        refuse(name.where, cat("'{}' is declared twice", name.text));
    return name.text;
}

void Scope::declare_type_variable(const TypeConstraint& constraint) {
    const Name& name = constraint.name;
    if (!names_type_variable(name.text)) refuse(name.where, "the name of a type variable starts with a capital letter");
    if (!kernel_.type_variables.try_emplace(name.text, ir::TypeVariable{constraint.allowed, {}, name.where}).second)
        refuse(name.where, cat("'{}' is declared twice", name.text));
}

void Scope::set_type(ir::Variable& variable, const Name& type) {
    variable.type = parse_type(type.text);
    if (variable.type) return;
    std::string lower_case = type.text;
    for (char& c : lower_case) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const bool is_misspelt = parse_type(lower_case) && !kernel_.type_variables.contains(type.text);
    if (is_misspelt || !names_type_variable(type.text))
        Refusal(type.where, cat("there is no type '{}'", type.text))
            .suggest(lower_case == "int"     ? "i32"
                     : lower_case == "float" ? "f32"
                                             : lower_case,
                     all_type_names())
            .help(cat("the types are {}; a type variable starts with a capital",
                      join(all_types(), ", ", [](const TypeFacts& facts) { return std::string(facts.name); })))
            .raise();
    variable.type_variable = type.text;
    kernel_.type_variables.try_emplace(type.text, ir::TypeVariable{.where = type.where});
}

/// Drops the declarations that give no shape and are not of a scalar with a type. Returns those that give a type.
std::vector<Declaration> Scope::order_arguments() {
    NameSet ordered;
    for (const auto& declaration : syntax_.declarations)
        if (declaration.role == Role::Argument && ordered.insert(declaration.name.text).second)
            kernel_.ordered_arguments.push_back(declaration.name.text);
    auto typed = filtered(syntax_.declarations,
                          [](const Declaration& one) { return one.infers_shape && !one.type.text.empty(); });
    std::erase_if(syntax_.declarations, [](const Declaration& one) {
        return one.role == Role::Argument && !one.shape && (one.type.text.empty() || one.infers_shape);
    });
    return typed;
}

/// One that nothing uses takes a tensor of any shape.
void Scope::type_shapeless_array(const Declaration& declaration) {
    const std::string& name = declaration.name.text;
    if (!kernel_.variables.contains(name)) {
        ir::Variable& unused = add_variable(declaration.name, Role::Argument);
        unused.is_array = unused.edit_argument().has_batch_axes = unused.edit_argument().is_strided = true;
        unused.shape.resize(1);
    }
    ir::Variable& variable = kernel_.variables.at(name);
    if (variable.type || !variable.type_variable.empty()) claim(declaration.name);
    set_type(variable, declaration.type);
}

/// A call may pass a whole array before any subscripts have shown how many axes it has.
void Scope::note_ranks() {
    const auto note = [&](const Expr& node) {
        if (node->op == Op::Element && !is_linear(node)) ranks_.emplace(node->name, node->args.size());
    };
    for_each_expression(syntax_, [&](Expr& expr) { visit(expr, note); });
}

bool Scope::is_assigned(const std::string& name) const {
    return any_of(syntax_.statements, [&](const Statement& statement) {
        return any_of(statement.targets, [&](const Target& target) { return target.cell->name == name; });
    });
}

void Scope::declare(Declaration& declaration) {
    if (declaration.values && declaration.values->op == Op::List && !is_assigned(declaration.name.text)) {
        declaration.role = Role::Table;
        declaration.space = ir::AddressSpace::Automatic;
    }
    if (declaration.values && declaration.values->op == Op::List && declaration.type.text.empty())
        refuse(declaration.name.where, cat("'{}' has a list of values, but no type", declaration.name.text));
    ir::Variable& variable = add_variable(declaration.name, declaration.role);
    if (!declaration.type.text.empty() || declaration.role == Role::Table) set_type(variable, declaration.type);
    variable.space = declaration.space;
    if (declaration.role == Role::Argument)
        variable.payload = ir::ArgumentFacts{.has_batch_axes = declaration.has_batch_axes,
                                             .is_strided = declaration.is_strided,
                                             .is_in_buffer = declaration.is_in_buffer,
                                             .may_alias = mapped(declaration.may_alias, &Name::text)};
    variable.is_array = variable.has_declared_shape = declaration.shape.has_value();
    if (declaration.shape || declaration.role != Role::Temporary) ranked_.insert(variable.name);
    for (const auto& extent : declaration.shape.value_or(std::vector<Expr>()))
        variable.shape.push_back(resolve_extent(extent));
    if (declaration.role == Role::Table) fill_table(variable, declaration.values);
    if (declaration.strides || declaration.start) declare_strides(variable, declaration);
    if ((declaration.is_in_buffer || declaration.strides || declaration.start) &&
        (declaration.is_strided || declaration.has_batch_axes))
        refuse(variable.where, "an array with in_buffer, strides or offset cannot be strided or have '...'");
}

void Scope::declare_temporary(const Target& target) {
    ir::Variable& variable = add_variable({target.cell->name, target.cell->where}, Role::Temporary);
    if (target.type) set_type(variable, *target.type);
}

}  // namespace polyc::parse
