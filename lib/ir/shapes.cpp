#include "ir/shapes.h"

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::ir {
namespace {

/// Of several bounds that all hold, a bare parameter is the one that the user sized the array by.
Expr plainest_extent(const Expr& last) {
    Expr extent = simplify(last + integer(1));
    if (last->op != Op::Minimum) return extent;
    for (const auto& alternative : last->args)
        if (Expr candidate = plainest_extent(alternative); candidate->op == Op::Variable) return candidate;
    return extent;
}

/// Null if it depends on data.
Expr extent_of(const Kernel& kernel, const std::vector<Access>& accesses, std::size_t axis) {
    const std::string cell = "#cell";
    Set cells = Set::empty();
    for (const auto& access : accesses) {
        const auto reaches = to_set(make(Op::Equal, {variable(cell), access.expr->args[axis]}));
        if (!reaches) return nullptr;
        const Set touched = access.domain & *reaches;
        cells = (cells | projected(kernel, touched, {cell})).simplified();
    }
    const Expr last = bounds_of(cells, cell).high;
    return last ? plainest_extent(last) : nullptr;
}

/// An extent that data decides must still hold the subscripts that are known, which each launch then checks.
void assume_room_for(Kernel& kernel, const std::vector<Access>& accesses, std::size_t axis, const Variable& array) {
    const Expr& extent = array.shape[axis];
    Set too_short = Set::empty();
    for (const auto& access : accesses) {
        const Expr& index = access.expr->args[axis];
        if (!is_provable(kernel, kernel.instructions[access.instruction], index, extent)) continue;
        too_short =
            too_short | projected(kernel, access.domain & may_be(make(Op::GreaterEqual, {index, extent}), true));
    }
    if (too_short.is_empty()) return;
    const Set holds = (Set() - too_short).simplified();
    kernel.add_assumption(holds, to_string(holds), array.where);
}

}  // namespace

void assume_declared_shapes(Kernel& kernel) {
    NameSet seen;
    for (const auto& name : kernel.arguments) {
        const Variable& argument = kernel.variable(name);
        if (!argument.has_declared_shape) continue;
        for (const auto& extent : argument.shape) {
            const Expr natural = make(Op::GreaterEqual, {extent, integer(0)});
            if (extent->op == Op::Integer || !seen.insert(to_string(natural)).second || !to_affine(extent)) continue;
            kernel.add_assumption(may_be(natural, true), to_string(natural), argument.where, Assumption::Origin::Shape);
        }
    }
}

void infer_shapes(Kernel& kernel) {
    const auto lacks_shape = [&](const std::string& name) { return contains(kernel.variable(name).shape, nullptr); };
    if (!any_of(kernel.arguments, lacks_shape)) return;
    const AccessesByVariable accesses = accesses_by_variable(kernel);
    for (const auto& name : std::vector(kernel.arguments)) {
        if (!lacks_shape(name)) continue;
        Variable& array = kernel.variables.at(name);
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
            if (accesses.contains(name))
                array.shape[axis] = located_at(array.where, [&] { return extent_of(kernel, accesses.at(name), axis); });
            if (array.shape[axis]) continue;
            const std::string extent = kernel.fresh_name(cat("{}_shape_{}", name, axis));
            kernel.variables[extent] = {
                .name = extent, .where = array.where, .payload = ArgumentFacts{.is_index = true, .is_size = true}};
            kernel.arguments.push_back(extent);
            array.shape[axis] = variable(extent);
            if (accesses.contains(name)) assume_room_for(kernel, accesses.at(name), axis, array);
        }
    }
}

}  // namespace polyc::ir
