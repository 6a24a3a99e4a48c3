// polyc/kernel.h and polyc/transforms.h.

#include "domain/budget.h"
#include "driver/kernel_access.h"
#include "driver/pipeline.h"
#include "ir/accesses.h"
#include "ir/typing.h"
#include "transforms/transforms.h"

namespace polyc {
namespace {

template <class Transform, class... Args>
Kernel transformed(const Kernel& kernel, Transform transform, const Args&... args) {
    const AnalysisBudget budget;
    ir::Kernel copy = driver::start_schedule(KernelAccess::unwrap(kernel));
    transform(copy, args...);
    return KernelAccess::wrap(std::make_shared<const ir::Kernel>(std::move(copy)));
}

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

}  // namespace

std::string Kernel::name() const {
    return kernel_->name;
}

std::vector<ArgumentInfo> Kernel::arguments() const {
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
}

std::vector<InameInfo> Kernel::inames() const {
    std::vector<InameInfo> inames;
    inames.reserve(kernel_->inames.size());
    for (const auto& [name, iname] : kernel_->inames) inames.push_back({name, ir::to_string(iname.tag)});
    return inames;
}

std::vector<InstructionInfo> Kernel::instructions() const {
    std::vector<InstructionInfo> instructions;
    instructions.reserve(kernel_->instructions.size());
    for (const auto& instruction : kernel_->instructions)
        instructions.push_back({instruction.id, ir::to_string(instruction), instruction.inames, instruction.depends_on,
                                domain_to_string(instruction)});
    return instructions;
}

std::vector<Diagnostic> Kernel::warnings() const {
    return kernel_->warnings;
}

std::string Kernel::to_string() const {
    return ir::to_string(with_inferred_types(*kernel_));
}

Kernel make_kernel(const std::string& domains, const std::string& instructions, const KernelOptions& options) {
    return KernelAccess::wrap(std::make_shared<const ir::Kernel>(
        driver::make_unscheduled(parse::parse_kernel(options.name, domains, instructions, options.assumptions))));
}

Kernel split_iname(const Kernel& kernel, const std::string& iname, std::int64_t inner_length,
                   const SplitOptions& options) {
    return transformed(kernel, transforms::split_iname, iname, inner_length, options, Location());
}

Kernel unroll(const Kernel& kernel, const std::string& iname, std::int64_t factor) {
    return transformed(kernel, transforms::unroll, iname, factor, Location());
}

Kernel distribute(const Kernel& kernel, const Names& inames, const std::vector<Level>& levels,
                  const DistributeOptions& options) {
    return transformed(kernel, transforms::distribute, inames, levels, options, Location());
}

Kernel tag_inames(const Kernel& kernel, const InameTags& iname_to_tag) {
    return transformed(kernel, transforms::tag_inames, iname_to_tag, Location());
}

Kernel prioritize_loops(const Kernel& kernel, const Names& loop_priority) {
    return transformed(kernel, transforms::prioritize_loops, loop_priority, Location());
}

Kernel fix_parameters(const Kernel& kernel, const std::map<std::string, Scalar>& values) {
    return transformed(kernel, transforms::fix_parameters, values, Location());
}

Kernel assume(const Kernel& kernel, const std::string& assumptions) {
    return transformed(kernel, transforms::assume, assumptions, Location());
}

Kernel assume_distinct(const Kernel& kernel, const std::string& var_name, const Names& inames) {
    return transformed(kernel, transforms::assume_distinct, var_name, inames);
}

Kernel prefetch_to_cache(const Kernel& kernel, const Names& var_names, const CachePrefetchOptions& options) {
    return transformed(kernel, transforms::prefetch_to_cache, var_names, options, Location());
}

Kernel add_dtypes(const Kernel& kernel, const TypeNames& dtype_dict) {
    return transformed(kernel, transforms::add_dtypes, dtype_dict);
}

Kernel add_prefetch(const Kernel& kernel, const std::string& var_name, const Names& sweep_inames,
                    const PrefetchOptions& options) {
    return transformed(kernel, transforms::add_prefetch, var_name, sweep_inames, options, Location());
}

Kernel precompute(const Kernel& kernel, const std::string& subst_use, const Names& sweep_inames,
                  const PrecomputeOptions& options) {
    return transformed(kernel, transforms::precompute, subst_use, sweep_inames, options, Location());
}

}  // namespace polyc
