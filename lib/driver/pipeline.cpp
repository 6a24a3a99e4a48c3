#include "driver/pipeline.h"

#include "codegen/lower.h"
#include "domain/budget.h"
#include "parse/build_kernel.h"
#include "schedule/check/checks.h"
#include "schedule/meaning/reference.h"
#include "transforms/transforms.h"

namespace polyc::driver {

ir::Kernel make_unscheduled(const parse::KernelSyntax& syntax, const parse::Callees& callees) {
    const AnalysisBudget budget;
    return located_at(syntax.name.where,
                      [&] { return schedule::define_meaning(parse::build_kernel(syntax, callees)); });
}

ir::Kernel start_schedule(const std::shared_ptr<const ir::Kernel>& kernel) {
    ir::Kernel copy = *kernel;
    if (!copy.unscheduled) copy.unscheduled = kernel;
    return copy;
}

Lowered lower(ir::Kernel kernel, const codegen::Specialization& specialization) {
    const AnalysisBudget budget;
    transforms::finish_schedule(kernel);
    const Target& target = specialization.target;
    schedule::Plan plan = schedule::make_plan(std::move(kernel), target);  // launches, loop tree, storage, barriers
    schedule::check_legality(plan);
    schedule::check_arithmetic(plan, specialization.iname_type);
    codegen::Program program = codegen::lower(plan, specialization);  // bounds, guards, vectors, all-reduces
    return {std::move(plan), std::move(program)};
}

Compiled compile(ir::Kernel kernel, const codegen::Specialization& specialization) {
    const AnalysisBudget budget;
    const codegen::Program program = lower(std::move(kernel), specialization).program;
    if (specialization.target.is_cpu()) return summarize(program, codegen::print_c(program));
    return summarize(program, codegen::print_cuda(program));
}

}  // namespace polyc::driver
