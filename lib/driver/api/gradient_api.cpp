// polyc/gradient.h.

#include <polyc/function.h>
#include <polyc/gradient.h>

#include "driver/api/kernel_access.h"
#include "driver/composition.h"
#include "gradient/gradient.h"
#include "transforms/calls.h"
#include "transforms/transforms.h"

namespace polyc {

std::string gradient_text(const Kernel& kernel) {
    return as_guest([&] {
        driver::require_linked(*KernelAccess::unwrap(kernel));
        return autodiff::differentiate(*KernelAccess::unwrap(kernel));
    });
}

Kernel gradient(const Kernel& kernel) {
    Kernel derived = load_text(gradient_text(kernel), cat("<gradient of {}>", kernel.name())).kernel();
    return as_guest([&] {
        std::vector<Expr> fixed;
        for (const auto& [name, variable] : KernelAccess::unwrap(kernel)->variables)
            if (variable.argument().fixed_value && KernelAccess::unwrap(derived)->variables.contains(name))
                fixed.push_back(ir::make({.op = Op::Keyword, .name = name, .args = {variable.argument().fixed_value}}));
        if (fixed.empty()) return derived;
        const Expr call = ir::make({.op = Op::Call, .name = "fix_parameters", .args = fixed});
        const auto fix = [call](ir::Kernel& copy) { transforms::apply_call(copy, call); };
        return KernelAccess::wrap(driver::transformed(KernelAccess::unwrap(derived), fix));
    });
}

}  // namespace polyc
