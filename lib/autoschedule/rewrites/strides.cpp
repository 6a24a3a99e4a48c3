#include "autoschedule/rewrites/rewrites.h"

#include "ir/affine_conversion.h"
#include "ir/strides.h"
#include "support/scalar_types.h"

namespace polyc::autoschedule {
namespace {

/// The stride of all loops over an iname, in terms of what is known outside them.
ir::Stride stride_in_kernel(const ir::Kernel& kernel, const std::string& iname) {
    std::vector<std::size_t> members;
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i)
        if (kernel.instructions[i].has_iname(iname)) members.push_back(i);
    return stride_of(kernel, members, iname, [&](const std::string& name) {
        return all_of(members, [&](std::size_t member) {
            const ir::Instruction& instruction = kernel.instructions[member];
            const Inames& nest = instruction.inames;
            if (!kernel.inames.contains(name)) return !instruction.writes(name);
            return std::find(nest.begin(), nest.end(), name) < std::find(nest.begin(), nest.end(), iname);
        });
    });
}

void close_gaps_of(Draft& draft, const std::string& iname) {
    constexpr std::int64_t longest_split = std::int64_t{1} << 40;
    const ir::Kernel& kernel = draft.kernel();
    const ir::Stride stride = stride_in_kernel(kernel, iname);
    if (stride.step == 1) return;
    const ir::Expr step = ir::integer(stride.step);
    const ir::Expr offset = ir::simplify(make(ir::Op::Modulo, {ir::to_expr(stride.offset), step}));
    const bool can_be_mapped = all_of(variables_in(offset), [&](const std::string& name) {
        return kernel.inames.contains(name) ||
               (kernel.is_parameter(name) && !is_unsigned(kernel.variable(name).type.value_or(plain_integer)));
    });
    draft.comment(cat("{} takes steps of {}.", iname, stride.step));
    if (can_be_mapped) {
        const std::string turn = kernel.fresh_name(iname + "_turn");
        const std::string equation = cat("{} = {}", iname, to_string(step * ir::variable(turn) + offset));
        draft.call("affine_map_inames", {iname, turn, list_of({equation})});
    } else {
        draft.call("split_iname", {iname, std::min(stride.step, longest_split), named("inner_tag", "for")});
    }
}

}  // namespace

void close_gaps(Draft& draft) {
    Inames outermost_first;
    for (const auto& instruction : draft.kernel().instructions)
        for (const auto& iname : instruction.inames) add_once(outermost_first, iname);
    for (const auto& iname : outermost_first) close_gaps_of(draft, iname);
}

}  // namespace polyc::autoschedule
