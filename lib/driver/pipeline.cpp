#include "driver/pipeline.h"

#include "codegen/lower.h"
#include "domain/budget.h"
#include "parse/build_kernel.h"
#include "schedule/legality.h"
#include "schedule/reference.h"
#include "transforms/transforms.h"

namespace polyc::driver {
namespace {

std::int64_t shared_bytes_of(const std::string& arch) {
    static const std::vector<std::pair<std::string_view, std::int64_t>> kibibytes = {
        {"sm_70", 96},  {"sm_72", 96}, {"sm_75", 64}, {"sm_80", 163}, {"sm_86", 99},
        {"sm_87", 163}, {"sm_88", 99}, {"sm_89", 99}, {"sm_12", 99}};
    for (const auto& [prefix, size] : kibibytes)
        if (arch.starts_with(prefix)) return size << 10U;
    return std::int64_t{227} << 10U;
}

}  // namespace

ir::Kernel make_unscheduled(const parse::KernelSyntax& syntax) {
    const AnalysisBudget budget;
    return located_at(syntax.name.where, [&] { return schedule::define_meaning(parse::build_kernel(syntax)); });
}

ir::Kernel start_schedule(const std::shared_ptr<const ir::Kernel>& kernel) {
    ir::Kernel copy = *kernel;
    if (!copy.unscheduled) copy.unscheduled = kernel;
    return copy;
}

Compiled compile(ir::Kernel kernel, const codegen::Specialization& specialization) {
    const AnalysisBudget budget;
    transforms::assign_automatic_axes(kernel);
    const schedule::Plan plan = schedule::make_plan(std::move(kernel));  // launches, loop tree, storage, barriers
    schedule::check_legality(plan);
    codegen::Program program = codegen::lower(plan, specialization);  // bounds, guards, vectors, all-reduces
    codegen::CudaSource source = codegen::print_cuda(program);
    return {std::move(program), std::move(source)};
}

void check_shared_memory(const codegen::Program& program, const std::string& arch) {
    const std::int64_t available = shared_bytes_of(arch);
    for (const auto& function : program.functions) {
        if (function.shared_bytes() <= available) continue;
        const auto largest = std::max_element(function.shared.begin(), function.shared.end(),
                                              [](const auto& a, const auto& b) { return a.bytes() < b.bytes(); });
        const auto variable = program.kernel.variables.find(largest->name);
        Refusal(variable == program.kernel.variables.end() ? program.kernel.where : variable->second.where,
                cat("a block needs {} bytes of shared memory, {} of them for '{}', but {} has {}",
                    function.shared_bytes(), largest->bytes(), largest->name, arch, available))
            .help("stage a smaller tile at a time")
            .raise();
    }
}

}  // namespace polyc::driver
