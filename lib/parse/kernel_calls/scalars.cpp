#include "parse/kernel_calls/scalars.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "ir/types/complex.h"
#include "ir/types/origins.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

/// Whether a value may change on its way into a parameter of a narrow or an unsigned type. A size has to fit.
bool may_wrap(const ir::Kernel& kernel, const ir::Variable& parameter, const Expr& value) {
    if (parameter.argument().is_size || !parameter.type || parameter.type == Type::I32 || parameter.type == Type::I64)
        return false;
    if (value->op == Op::Integer) return wrap(value->integer, *parameter.type) != value->integer;
    return value->op != Op::Variable || !kernel.variables.contains(value->name) ||
           kernel.variable(value->name).type != parameter.type;
}

/// The callee would take it as i32 unless it were too large, which one with a wider type may be.
Type undeclared_type(const ir::Kernel& kernel, const Expr& value) {
    const bool is_wide = has_node(value, [&](const Expr& node) {
        const auto found = kernel.variables.find(node->name);
        const Type type = node->op == Op::Integer           ? natural_type(node)
                          : found == kernel.variables.end() ? Type::I32
                                                            : found->second.type.value_or(plain_integer);
        return ir::widened(type) != Type::I32;
    });
    return is_wide ? Type::I64 : Type::I32;
}

/// A scalar is passed by value, so it is evaluated once, before the callee writes anything.
void hold(const CallSite& site, const ir::Variable& parameter, const Expr& value, PassedScalars& passed) {
    const std::string name = site.kernel.fresh_name(site.prefix() + parameter.name);
    site.kernel.variables[name] = {.name = name,
                                   .role = ir::Variable::Role::Temporary,
                                   .type = parameter.type,
                                   .where = value->where ? value->where : site.call.where};
    passed.held[parameter.name] = name;
    Instruction setter = site.call;
    setter.id = claim_id(name, site.used_ids);
    setter.targets = {ir::element(name, {}, site.call.where)};
    setter.values = {value};
    passed.setters.push_back(setter.id);
    passed.values[placeholder(parameter.name)] = setter.targets[0];
    if (parameter.argument().is_index) passed.indices[placeholder(parameter.name)] = ir::variable(name);
    append_with_reductions(std::move(setter), site.kernel, site.domains, site.loops, site.used_ids);
}

}  // namespace

void PassedScalars::pass(const CallSite& site, const ir::Variable& parameter, const Expr& value) {
    const std::string name = placeholder(parameter.name);
    if (is_slice(value) || has_node(value, Op::Slice))
        site.refuse_argument(parameter, value->where, cat("'{}' is a scalar, and not an array", parameter.name));
    if (parameter.argument().is_index) sizes[parameter.name] = inline_rules(value);
    if (parameter.argument().is_index && is_affine(value) && !may_wrap(site.kernel, parameter, value)) {
        indices[name] = inline_rules(value);
        values[name] = site.as_value(indices.at(name));
    } else if (!parameter.argument().is_index && !parameter.type && parameter.type_variable.empty() &&
               (value->op == Op::Integer || value->op == Op::Float || is_complex_literal(value))) {
        values[name] = value;
    } else {
        hold(site, parameter, value, *this);
    }
}

void PassedScalars::pass_fixed(const ir::Variable& parameter) {
    const std::string name = placeholder(parameter.name);
    indices[name] = values[name] = ir::integer(parameter.argument().fixed_value->integer);
    sizes[parameter.name] = indices.at(name);
}

Set PassedScalars::with_indices(Set set) const {
    for (const auto& [name, value] : indices)
        if (set.involves(name))
            set = (set & may_be(make(Op::Equal, {ir::variable(name), value}), true)).without({name});
    return set;
}

Expr PassedScalars::value_of(const CallSite& site, const Expr& use) const {
    const Expr& value = values.at(use->name);
    const ir::Variable& parameter = site.callee.variable(use->name.substr(1));
    if (use->origin.typed_like) return typed_like(value, use->origin.typed_like);
    if (!indices.contains(use->name)) return value;
    if (held.contains(parameter.name)) return as_data(parameter, value);
    // The caller's own sizes get their types from the call, as the callee's would.
    if (!parameter.type && value->op != Op::Integer && undeclared_type(site.kernel, value) == Type::I32) return value;
    const Type type = parameter.type ? ir::widened(*parameter.type) : undeclared_type(site.kernel, value);
    const bool is_alike = value->op == Op::Variable && site.kernel.is_parameter(value->name) &&
                          site.kernel.variable(value->name).type == type;
    return is_alike ? value : typed_like(value, with_type(ir::integer(0), type));
}

Expr PassedScalars::held_index(const CallSite& site, const Expr& read) const {
    for (const auto& [parameter, temporary] : held)
        if (temporary == read->name && site.callee.variable(parameter).argument().is_index)
            return ir::variable(temporary);
    return nullptr;
}

}  // namespace polyc::parse
