// polyc/kernel.h.

#include "domain/budget.h"
#include "driver/api/kernel_handle.h"
#include "driver/composition.h"
#include "driver/pipeline.h"
#include "ir/accesses.h"
#include "ir/types/typing.h"
#include "schedule/loop_tree.h"
#include "transforms/edits.h"
#include "transforms/transforms.h"

namespace polyc {
namespace {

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
            ArgumentInfo info{name,
                              variable.is_array,
                              !variable.is_array || read.contains(name),
                              written.contains(name),
                              variable.is_size,
                              variable.type};
            for (const auto& extent : variable.shape) info.shape.push_back(ir::to_string(extent));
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

Kernel make_kernel(const std::string& domains, const std::string& instructions, const KernelOptions& options) {
    return as_guest([&] {
        return handle_for(
            driver::link_alone(parse::parse_kernel(options.name, domains, instructions, options.assumptions)));
    });
}

}  // namespace polyc
