#include "parse/kernel_calls/types.h"

#include "ir/embedding.h"
#include "ir/types/functions.h"
#include "ir/types/typing.h"
#include "support/scalar_types.h"

namespace polyc::parse {

void CallTypes::match(const Views& views) {
    for (const auto& name : site_.callee.arguments) {
        const ir::Variable& parameter = site_.callee.variable(name);
        if (!views.contains(name) || parameter.type || parameter.type_variable.empty()) continue;
        const ir::Variable& passed = site_.kernel.variable(views.at(name).cell->name);
        if (passed.type || !passed.type_variable.empty()) models_.try_emplace(parameter.type_variable, &passed);
    }
    const NameSet written = site_.callee.written_variables();
    for (const bool is_output : {false, true})
        for (const auto& [name, view] : views)
            if (written.contains(name) == is_output) match_type(site_.callee.variable(name), view, is_output);
}

void CallTypes::match_type(const ir::Variable& parameter, const View& view, bool is_output) {
    ir::Variable& passed = site_.kernel.variables.at(view.cell->name);
    const Location& where = view.cell->where;
    const std::string& shared = parameter.type_variable;
    const bool is_open = !passed.type && passed.type_variable.empty();
    if (!parameter.type && !shared.empty() && !models_.contains(shared) && is_open && !is_output &&
        !site_.loops.written.contains(passed.name)) {
        // The data will say.
        passed.type_variable = cat("Type_of_{}", passed.name);
        site_.kernel.type_variables.try_emplace(passed.type_variable, site_.callee.type_variables.at(shared));
        models_[shared] = &passed;
    }
    const auto wanted = parameter.type             ? parameter.type
                        : models_.contains(shared) ? models_.at(shared)->type
                                                   : std::nullopt;
    if (passed.type && !shared.empty())
        if (const auto& allowed = site_.callee.type_variables.at(shared).allowed;
            !allowed.empty() && !contains(allowed, *passed.type))
            site_.refuse_argument(parameter, where, cat("'{}' cannot be {}", parameter.name, type_name(*passed.type)));
    if (passed.type && wanted && passed.type != wanted)
        site_.refuse_argument(parameter, where,
                              cat("'{}' is {}, but '{}' is {}", passed.name, type_name(*passed.type), parameter.name,
                                  type_name(*wanted)));
    if (is_open && !is_output && site_.loops.written.contains(passed.name)) {
        passed.expected_type = wanted;
    } else if (wanted) {
        bind_type(site_.kernel, passed.name, *wanted);
    } else if (is_open && is_output) {
        take_type(passed, parameter);
    }
}

void CallTypes::take_type(ir::Variable& variable, const ir::Variable& declared) const {
    const std::string shared = declared.type_variable;
    const bool has_type = declared.type.has_value();
    variable.type_variable.clear();
    if (shared.empty() || has_type) return;
    if (!models_.contains(shared))
        Refusal(site_.call.where,
                cat("nothing in this call says which type '{}' is in '{}'", shared, site_.callee.name))
            .help("declare the type of an array that is passed for it")
            .raise();
    variable.type = models_.at(shared)->type;
    variable.type_variable = models_.at(shared)->type_variable;
}

Expr CallTypes::with_types(const Expr& expr) const {
    return rewrite(expr, [&](const Expr& node) {
        if (node->op != Op::Cast || !node->name.starts_with(ir::to_type_variable)) return node;
        ir::Variable meant;
        meant.type_variable = node->name.substr(ir::to_type_variable.size());
        meant.type = site_.callee.type_variables.at(meant.type_variable).type;
        take_type(meant, meant);
        ir::Node cast = *node;
        cast.type = meant.type;
        cast.name = meant.type ? "" : cat("{}{}", ir::to_type_variable, meant.type_variable);
        return ir::make(std::move(cast));
    });
}

}  // namespace polyc::parse
