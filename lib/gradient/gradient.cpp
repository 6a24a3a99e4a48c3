#include "gradient/gradient.h"

#include "domain/budget.h"
#include "gradient/steps.h"
#include "ir/types/typing.h"

namespace polyc::autodiff {
namespace {

ir::Kernel unscheduled_with_types(const ir::Kernel& kernel) {
    if (!kernel.unscheduled) return kernel;
    ir::Kernel meant = *kernel.unscheduled;
    for (const auto& [name, shared] : kernel.type_variables)
        if (shared.type && meant.type_variables.contains(name)) bind_type(meant, name, *shared.type);
    for (const auto& [name, variable] : kernel.variables)
        if (variable.type && meant.variables.contains(name)) bind_type(meant, name, *variable.type);
    return meant;
}

void reserve_names(System& system) {
    const ir::Kernel& kernel = system.kernel;
    for (const auto& names : {keys(kernel.variables), keys(kernel.inames), keys(kernel.type_variables)})
        system.names.insert(names.begin(), names.end());
    for (const auto& name : kernel.arguments) {
        if (!kernel.variable(name).is_array || !system.is_real(ir::element(name))) continue;
        const std::string gradient = gradient_name(name);
        if (kernel.variables.contains(gradient) || kernel.inames.contains(gradient))
            refuse(kernel.variable(kernel.variables.contains(gradient) ? gradient : name).where,
                   cat("the name '{}' is needed for the gradient of '{}'", gradient, name));
        system.names.insert(gradient);
        system.types[gradient] = system.types.at(name);
    }
}

}  // namespace

std::string differentiate(const ir::Kernel& kernel) {
    const AnalysisBudget budget;
    return located_at(kernel.where, [&] {
        const ir::Kernel meant = unscheduled_with_types(kernel);
        System empty{.kernel = meant, .context = meant.context()};
        find_types(empty);
        reserve_names(empty);
        System system = with_forward_equations(std::move(empty));
        if (system.results.empty() || system.inputs.empty())
            refuse({}, cat("'{}' has no gradient, since it {}", kernel.name,
                           system.results.empty() ? "has no float output" : "reads no array of floats"));
        const Shortcuts shortcuts(system);
        add_backward_equations(system, shortcuts);
        shortcuts.recall_values();
        const Names wanted = mapped(system.inputs, gradient_name);
        inline_equations(system, wanted, Inlining::ToSaveMemory);
        return write_kernel(system, write_body(system, wanted));
    });
}

}  // namespace polyc::autodiff
