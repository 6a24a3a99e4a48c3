#include "transforms/staging/footprints.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::transforms {
namespace {

using IsKnown = std::function<bool(const std::string&)>;

/// The known terms that all the coordinates have. Null if they differ.
Expr common_offset(const std::vector<Touch>& touches, const IsKnown& is_known) {
    std::optional<Affine> common;
    for (const auto& touch : touches) {
        auto offset = to_affine(touch.coordinate);
        if (!offset) return nullptr;
        std::erase_if(offset->terms, [&](const auto& term) { return !is_known(term.first); });
        if (common && common->terms != offset->terms) return nullptr;
        common = Affine{.terms = offset->terms};
    }
    return ir::to_expr(common.value_or(Affine{}));
}

}  // namespace

std::pair<Expr, std::optional<std::int64_t>> best_base(const ir::Kernel& kernel, const std::vector<Touch>& touches,
                                                       const IsKnown& is_known) {
    const std::string cell = "#cell";
    Set cells = Set::empty();
    for (const auto& [domain, coordinate] : touches) {
        const Set touched = domain & kernel.context() & may_be(make(Op::Equal, {ir::variable(cell), coordinate}), true);
        cells = (cells | touched.onto([&](const std::string& name) {
                    return name == cell || is_known(name);
                })).simplified();
    }
    std::vector<Expr> candidates = {common_offset(touches, is_known), ir::bounds_of(cells, cell).low};
    for (std::size_t i = 1; i < candidates.size(); ++i)
        if (candidates[i] && candidates[i]->op >= Op::Minimum && candidates[i]->op <= Op::Maximum)
            append(candidates, std::vector(candidates[i]->args));
    Expr best;
    std::optional<std::int64_t> shortest;
    for (const auto& candidate : candidates) {
        const auto base = candidate ? to_affine(candidate) : std::nullopt;
        const Interval range = base ? cells.range(Affine::name(cell) - *base) : Interval();
        if (!range.low || (best && (!range.high || (shortest && range.length() >= shortest)))) continue;
        best = simplify(candidate + ir::integer(*range.low));
        shortest = range.length();
    }
    return {best ? best : ir::integer(0), shortest};
}

void keep_loop_name(ir::Kernel& kernel, const std::string& iname, const Location& at) {
    const auto is_fixed_size = [](const auto& entry) {
        return entry.second.argument().is_size && entry.second.argument().fixed_value;
    };
    if (any_of(kernel.variables, is_fixed_size) && !kernel.has_name(iname))
        kernel.inames[iname] = {.where = at, .is_placeholder = true};
}

std::string new_loop_name(ir::Kernel& kernel, const std::string& base) {
    std::erase_if(kernel.inames, [&](const auto& entry) {
        return entry.second.is_placeholder && entry.first.starts_with(base) &&
               !any_of(kernel.instructions, [&](const ir::Instruction& one) { return one.has_iname(entry.first); });
    });
    return kernel.fresh_name(base);
}

Set in_range(const Expr& index, const Expr& extent) {
    return may_be(ir::conjunction({make(Op::LessEqual, {ir::integer(0), index}), make(Op::Less, {index, extent})}),
                  true);
}

}  // namespace polyc::transforms
