// polyc/kernel.h and polyc/transforms.h.

#include "domain/budget.h"
#include "driver/api/kernel_access.h"
#include "driver/composition.h"
#include "ir/accesses.h"
#include "ir/kernel/buffers.h"
#include "ir/types/scalars.h"
#include "ir/types/typing.h"
#include "schedule/loop_tree.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/transforms.h"

namespace polyc {
namespace {

using transforms::Literal;
using transforms::named;

/// With the types that follow from those that it has.
ir::Kernel with_inferred_types(const ir::Kernel& kernel) {
    ir::Kernel typed = kernel;
    try {
        infer_types(typed, Type::I32);
    } catch (const Error&) {
        return kernel;
    }
    return typed;
}

std::vector<LoopTreeNode> nodes_under(const ir::Kernel& kernel, const schedule::LoopNode& parent) {
    std::vector<LoopTreeNode> nodes;
    for (const auto& node : parent.body) {
        const bool is_statement = node.kind == schedule::LoopNode::Kind::Statement;
        nodes.push_back(
            {node.iname, is_statement ? kernel.instructions[node.index].id : "", nodes_under(kernel, node)});
    }
    return nodes;
}

Kernel changed(const Kernel& kernel, const std::function<void(ir::Kernel&)>& change) {
    return as_guest([&] { return KernelAccess::wrap(driver::transformed(KernelAccess::unwrap(kernel), change)); });
}

Kernel after_call(const Kernel& kernel, const std::string& name, const std::vector<Literal>& arguments) {
    return changed(kernel,
                   [call = make_call(name, arguments)](ir::Kernel& copy) { transforms::apply_call(copy, call); });
}

}  // namespace

std::string Kernel::name() const {
    return kernel_->name;
}

std::vector<ArgumentInfo> Kernel::arguments() const {
    return as_guest([&] {
        const ir::Kernel kernel = with_inferred_types(*kernel_);
        const NameSet written = kernel.written_variables();
        NameSet read;
        for (const auto& instruction : kernel.instructions) read.merge(variables_read(instruction));
        std::vector<ArgumentInfo> arguments;
        for (const auto& name : kernel.arguments) {
            const ir::Variable& variable = kernel.variable(name);
            if (variable.argument().formula) continue;
            ArgumentInfo info{name,
                              variable.is_array,
                              !variable.is_array || read.contains(name),
                              written.contains(name),
                              variable.argument().is_size,
                              variable.type};
            for (const auto& extent : variable.shape) info.shape.push_back(ir::to_string(extent));
            info.is_optional = !ir::presence_of(kernel, name).empty();
            arguments.push_back(std::move(info));
        }
        return arguments;
    });
}

std::vector<InameInfo> Kernel::inames() const {
    return as_guest([&] {
        std::vector<InameInfo> inames;
        inames.reserve(kernel_->inames.size());
        const AnalysisBudget budget;
        const Set context = kernel_->context();
        const transforms::Selection all(*kernel_, "");
        for (const auto& [name, iname] : kernel_->inames) {
            const Set values = transforms::values_of(*kernel_, name, all) & context;
            const Interval range = values.is_empty() ? Interval() : values.range(Affine::name(name));
            inames.push_back({name, ir::to_string(iname.tag), range.low, range.high});
        }
        return inames;
    });
}

std::vector<InstructionInfo> Kernel::instructions() const {
    return as_guest([&] {
        std::vector<InstructionInfo> instructions;
        instructions.reserve(kernel_->instructions.size());
        for (const auto& instruction : kernel_->instructions) {
            InstructionInfo info{instruction.id,         ir::to_string(instruction),    instruction.inames,
                                 instruction.depends_on, domain_to_string(instruction), instruction.tags};
            append(info.reads, variables_read(instruction));
            for (const auto& target : instruction.targets) add_once(info.writes, target->name);
            instructions.push_back(std::move(info));
        }
        return instructions;
    });
}

std::vector<std::string> Kernel::find_instructions(const std::string& match) const {
    return as_guest([&] {
        const transforms::Selection selection(*kernel_, match, true);
        std::vector<std::string> ids;
        for (const auto& instruction : kernel_->instructions)
            if (selection.has(instruction)) ids.push_back(instruction.id);
        return ids;
    });
}

std::vector<LoopTreeNode> Kernel::loop_tree() const {
    return as_guest([&] {
        const AnalysisBudget budget;
        ir::Kernel kernel = *kernel_;
        transforms::finish_schedule(kernel);
        return nodes_under(kernel, schedule::build_loop_tree(kernel));
    });
}

std::vector<Diagnostic> Kernel::warnings() const {
    return kernel_->warnings;
}

std::string Kernel::to_string() const {
    return as_guest([&] { return ir::to_string(with_inferred_types(*kernel_)); });
}

// Most of polyc/transforms.h, as cmake/TransformFunctions.cmake defines it. The rest follows.
#include "transform_functions.inc"

Kernel fix_parameters(const Kernel& kernel, const std::map<std::string, Scalar>& values) {
    std::vector<Literal> keywords;
    for (const auto& [name, value] : values) keywords.push_back(named(name, ir::to_literal(value)));
    return after_call(kernel, "fix_parameters", keywords);
}

Kernel buffer_array(const Kernel& kernel, const std::string& var_name, const Names& buffer_inames,
                    const BufferOptions& options) {
    const Literal store = options.stores ? Literal(options.store_expression) : false;
    return after_call(kernel, "buffer_array",
                      {var_name, buffer_inames, options.init_expression, store, options.within, options.default_tag,
                       options.temporary_scope});
}

Kernel merge(const std::vector<Kernel>& kernels) {
    return as_guest([&] { return KernelAccess::wrap(driver::merge(mapped(kernels, KernelAccess::unwrap))); });
}

Kernel fuse_kernels(const std::vector<Kernel>& kernels, const FuseOptions& options) {
    return as_guest([&] { return KernelAccess::wrap(driver::fuse(mapped(kernels, KernelAccess::unwrap), options)); });
}

Kernel map_instructions(const Kernel& kernel, const std::string& insn_match,
                        const std::function<InstructionChange(const InstructionInfo&)>& change) {
    driver::require_linked(*KernelAccess::unwrap(kernel));
    // No lock or budget is held while the caller's code runs.
    const std::vector<std::string> ids = kernel.find_instructions(insn_match);
    std::vector<std::pair<std::string, InstructionChange>> changes;
    for (const auto& instruction : kernel.instructions())
        if (contains(ids, instruction.id)) changes.emplace_back(instruction.id, change(instruction));
    return changed(kernel, [&](ir::Kernel& copy) { transforms::change_instructions(copy, changes); });
}

}  // namespace polyc
