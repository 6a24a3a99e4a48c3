#include "driver/variants/signature.h"

#include "domain/budget.h"
#include "driver/pipeline.h"
#include "driver/variants/schedules.h"
#include "transforms/calls.h"

namespace polyc::driver {

using parse::ScheduleLine;

std::shared_ptr<const ir::Kernel> settle_signature(const std::shared_ptr<const ir::Kernel>& kernel,
                                                   parse::ScheduleSyntax& schedule) {
    const auto is_call = [](const ScheduleLine& line) { return line.kind == ScheduleLine::Kind::Call; };
    auto& lines = schedule.lines;
    const auto end = std::find_if(lines.rbegin(), lines.rend(), [&](const ScheduleLine& line) {
                         return is_call(line) && transforms::changes_signature(*kernel, line.value);
                     }).base();
    if (end == lines.begin()) return kernel;
    const parse::ScheduleSyntax head{schedule.name, schedule.kernel, {lines.begin(), end}};
    const EvaluatedSchedule evaluated = evaluate_schedule(head, *kernel, {}, {});
    if (evaluated.objection || !evaluated.knobs.empty()) {
        const ScheduleLine& last = head.lines.back();
        Refusal(last.where, cat("{} changes what a call passes, so no line up to it may depend on a call or a knob",
                                last.value->name))
            .help("make it the schedule's first line")
            .raise();
    }
    const AnalysisBudget budget;
    ir::Kernel changed = start_schedule(kernel);
    for (const auto& call : evaluated.calls) transforms::apply_call(changed, call);
    lines.erase(std::remove_if(lines.begin(), end, is_call), end);
    return settle_signature(std::make_shared<const ir::Kernel>(std::move(changed)), schedule);
}

}  // namespace polyc::driver
