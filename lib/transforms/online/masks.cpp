#include "transforms/online/masks.h"

#include <cmath>

#include "ir/affine_conversion.h"
#include "parse/constants.h"
#include "support/scalar_types.h"

namespace polyc::transforms {
namespace {

bool is_minus_infinity(const ir::Expr& value) {
    const ir::Expr folded = parse::fold_constants(value);
    return folded->op == ir::Op::Float && std::isinf(folded->real) && folded->real < 0;
}

/// Of a conversion to a type, or to that of a variable. One with no stated type has that of its value.
bool keeps_infinity(const ir::Kernel& kernel, const ir::Expr& cast) {
    const auto has_infinity = [](Type type) { return is_float(type) && size_of(type) > 1; };
    if (cast->type) return has_infinity(*cast->type);
    if (!kernel.variables.contains(cast->name)) return false;
    const ir::Variable& model = kernel.variable(cast->name);
    return model.type ? has_infinity(*model.type) : model.type_variable.empty();
}

}  // namespace

Set unmasked(const ir::Kernel& kernel, const ir::Expr& value) {
    if (value->op == ir::Op::Cast && keeps_infinity(kernel, value)) return unmasked(kernel, value->args[0]);
    if (value->op != ir::Op::Select) return {};
    for (const std::size_t arm : {1, 2})
        if (is_minus_infinity(value->args[3 - arm]))
            return may_be(value->args[0], arm == 1) & unmasked(kernel, value->args[arm]);
    return {};
}

}  // namespace polyc::transforms
