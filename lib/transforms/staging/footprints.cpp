#include "transforms/staging/footprints.h"

#include "ir/affine_conversion.h"
#include "ir/index_math.h"
#include "transforms/edits.h"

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

Set inside_array(const ir::Kernel& kernel, Set cells, const std::vector<Expr>& coordinates, const ir::Variable& array) {
    for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
        if (array.shape[axis])
            cells =
                cells & may_be(is_within(coordinates[axis], array.shape[axis]), true).given(cells & kernel.context());
    return cells.simplified();
}

NameSet loops_that_stay_outside(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer,
                                const NameSet& sweep) {
    NameSet staying;
    std::vector<std::string> further_in;  // The copy's loops inside the one at hand.
    for (auto iname = user.inames.rbegin(); iname != user.inames.rend(); ++iname) {
        const ir::Tag& tag = kernel.tag(*iname);
        if (tag.is_hardware() || tag.is_lane() || sweep.contains(*iname)) continue;
        if (!outer.contains(*iname)) {
            const auto would_be_left = [&](const ir::Instruction& other) {
                return other.has_iname(*iname) && !is_inside(other, further_in);
            };
            if (!any_of(kernel.instructions, would_be_left) ||
                (user.domain & kernel.context()).range(Affine::name(*iname)).length())
                continue;
            staying.insert(*iname);
        }
        further_in.push_back(*iname);
    }
    return staying;
}

NameSet blocks_that_bound_loops(const ir::Kernel& kernel, const ir::Instruction& user, const NameSet& outer) {
    NameSet blocks;
    const Inames loops = filtered(user.inames, [&](const auto& iname) { return outer.contains(iname); });
    if (all_of(loops, [&](const std::string& iname) { return kernel.tag(iname).is_hardware(); })) return blocks;
    for (const auto& iname : user.inames) {
        if (kernel.tag(iname).kind != ir::Tag::Kind::Block || outer.contains(iname)) continue;
        const Set both = projected(kernel, user.domain, inserted(loops, 0, iname));
        if (!(both.without({iname}) & projected(kernel, both, {iname}) & kernel.context()).implies(both))
            blocks.insert(iname);
    }
    return blocks;
}

}  // namespace polyc::transforms
