// assume_distinct: what the user knows of subscripts that depend on data.

#include "transforms/transforms.h"

namespace polyc::transforms {

using ir::Expr;
using ir::Op;

void assume_distinct(ir::Kernel& kernel, const std::string& array, const Names& inames) {
    if (!contains(kernel.arguments, array) || !kernel.variable(array).is_array)
        Refusal({}, cat("there is no array argument '{}'", array)).suggest(array, kernel.arguments).raise();
    for (const auto& iname : inames.names) kernel.require_iname(iname);
    kernel.variables.at(array).is_promised_distinct = true;
    // Accesses conflict only where their versions agree, so the promise is a version.
    for (auto& instruction : kernel.instructions) {
        instruction.rewrite([&](const Expr& expr) {
            return rewrite(expr, [&](const Expr& node) {
                if (node->op != Op::Element || node->name != array) return node;
                std::vector<Expr> version = node->version;
                for (const auto& iname : inames.names)
                    version.push_back(instruction.has_iname(iname) ? ir::variable(iname) : ir::make({.op = Op::None}));
                return with_version(node, std::move(version));
            });
        });
    }
}

}  // namespace polyc::transforms
