// What has to wait for a schedule's last transform.

#include "ir/kernel/verify.h"
#include "transforms/calls.h"
#include "transforms/loops/chunk_starts.h"
#include "transforms/transforms.h"

namespace polyc::transforms {
namespace {

using TagKind = ir::Tag::Kind;

std::optional<std::int64_t> length_of(const ir::Kernel& kernel, const Instruction& instruction,
                                      const std::string& iname) {
    return (instruction.domain & kernel.context()).range(Affine::name(iname)).length();
}

/// Takes an instruction off each hardware axis that only `add_inames_to_insn` put it on.
void leave_idle_axes(ir::Kernel& kernel) {
    for (auto& instruction : kernel.instructions) {
        if (!instruction.has_idle_inames) continue;
        NameSet idle;
        for (const auto& iname : instruction.inames)
            if (kernel.tag(iname).is_hardware() || kernel.tag(iname).kind == ir::Tag::Kind::AnyThread)
                idle.insert(iname);
        instruction.rewrite_nodes([&](const Expr& node) {
            if (node->op == Op::Variable) idle.erase(node->name);
            return node;
        });
        instruction.domain = instruction.domain.without(idle);
        std::erase_if(instruction.inames, [&](const std::string& iname) { return idle.contains(iname); });
    }
}

}  // namespace

void assign_automatic_axes(ir::Kernel& kernel) {
    if (!any_of(kernel.inames, [](const auto& entry) { return entry.second.tag.kind == TagKind::AnyThread; })) return;
    std::array<std::int64_t, 3> block = {1, 1, 1};
    for (const auto& instruction : kernel.instructions)
        for (const auto& iname : instruction.inames)
            if (const ir::Tag& tag = kernel.tag(iname); tag.kind == TagKind::Thread)
                block.at(tag.axis) = std::max(block.at(tag.axis), length_of(kernel, instruction, iname).value_or(1));
    const auto is_free = [&](const std::string& iname, int axis) {
        return block.at(axis) > 1 && !any_of(kernel.instructions, [&](const Instruction& instruction) {
                   return instruction.has_iname(iname) && any_of(instruction.inames, [&](const std::string& other) {
                              return kernel.tag(other) == ir::Tag{TagKind::Thread, axis};
                          });
               });
    };
    for (const auto& instruction : kernel.instructions) {
        // The innermost loop goes along l.0, so that neighbouring threads touch neighbouring cells.
        for (const auto& iname : std::vector(instruction.inames.rbegin(), instruction.inames.rend())) {
            ir::Iname& loop = kernel.inames.at(iname);
            if (loop.tag.kind != TagKind::AnyThread) continue;
            loop.tag = {};
            int axis = 0;
            while (axis < 3 && !is_free(iname, axis)) ++axis;
            if (axis == 3) continue;
            const auto length = length_of(kernel, instruction, iname);
            if (length && *length <= block.at(axis)) {
                loop.tag = {TagKind::Thread, axis};
            } else {
                apply_call(kernel,
                           make_call("split_iname", {iname, block.at(axis), named("inner_tag", cat("l.{}", axis))},
                                     loop.tagged_at));
            }
        }
    }
}

void finish_schedule(ir::Kernel& kernel) {
    put_fixed_values(kernel);
    leave_idle_axes(kernel);
    assign_automatic_axes(kernel);
    move_chunk_starts(kernel);
    keep_tiles_in_registers(kernel);
    ir::verify_if_asked(kernel, ir::Stage::Finished);
}

}  // namespace polyc::transforms
