#include "driver/calls/overwritten.h"

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/bundles.h"
#include "schedule/meaning/lifetimes.h"

namespace polyc::driver {
namespace {

bool is_overwritten(const ir::Kernel& kernel, const ir::Variable& array, const std::vector<ir::Access>& accesses) {
    // Its tensor may have more cells than it has.
    if (array.argument().is_in_buffer || array.argument().has_declared_strides) return false;
    const auto cell = [](std::size_t axis) { return ir::variable(cat("#cell{}", axis)); };
    Set unwritten = kernel.context();
    for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
        unwritten = unwritten & may_be(make(Op::GreaterEqual, {cell(axis), ir::integer(0)}), true) &
                    may_be(make(Op::Less, {cell(axis), array.shape[axis]}), true);
    for (const auto& access : accesses) {
        const ir::Instruction& instruction = kernel.instructions[access.instruction];
        if (!access.is_write) return false;
        if (!access.is_certain || !instruction.bounds.empty()) continue;
        Set written = access.domain;
        for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
            written = written & to_set(make(Op::Equal, {cell(axis), access.expr->args[axis]})).value_or(Set::empty());
        unwritten = unwritten - written.without({instruction.inames.begin(), instruction.inames.end()});
    }
    return unwritten.is_empty();
}

}  // namespace

NameSet overwritten_arrays(const ir::Kernel& kernel) {
    const AnalysisBudget budget;
    NameSet found;
    try {
        for (const auto& [name, accesses] : accesses_by_variable(kernel)) {
            const ir::Variable& array = kernel.variable(name);
            if (array.role == ir::Variable::Role::Argument && is_overwritten(kernel, array, accesses))
                found.insert(name);
        }
    } catch (const Error& error) {
        // The sets were too hard, and clearing an array is never wrong.
        if (error.kind() != Error::Kind::Refused) throw;
    }
    return found;
}

NameSet arrays_updated_in_place(const ir::Kernel& kernel) {
    const ir::Kernel& meant = kernel.unscheduled ? *kernel.unscheduled : kernel;
    const AnalysisBudget budget;
    NameSet read;
    for (const auto& instruction : meant.instructions) read.merge(variables_read(instruction));
    NameSet found = meant.written_variables();
    std::erase_if(found, [&](const auto& name) { return !read.contains(name) || !contains(meant.arguments, name); });
    if (found.empty() || any_of(meant.instructions, [](const auto& one) { return one.stamp.empty(); })) return found;
    try {
        const ir::AccessesByVariable accesses = schedule::bundled(accesses_by_variable(meant));
        std::erase_if(found, [&](const auto& name) { return !schedule::may_read_unwritten(meant, accesses, name); });
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::Refused) throw;
    }
    return found;
}

}  // namespace polyc::driver
