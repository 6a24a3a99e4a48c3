#include "autoschedule/parallelism.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"

namespace polyc::autoschedule {

Parallelism::Parallelism(const Analysis& analysis, Span span, Inames host)
    : analysis_(analysis), span_(span), host_(std::move(host)), loops_(analysis.loops_in(span, host_)) {
    for (std::size_t i = span.first; i < span.end; ++i) members_.push_back(i);
    for (const auto& dependence : analysis.dependences()) {
        const bool is_inside = span.has(dependence.first) && span.has(dependence.second);
        if (is_inside) dependences_.push_back(&dependence);
        if (dependence.is_flow &&
            (!is_inside ||
             any_of(host_, [&](const std::string& loop) { return analysis.crosses(dependence, {}, loop, loop); })) &&
            (span.has(dependence.first) || span.has(dependence.second)))
            lasting_.insert(dependence.variable);
    }
    std::stable_sort(loops_.begin(), loops_.end(), [&](const auto& a, const auto& b) { return trips(a) > trips(b); });
    const NameSet bounds = analysis.kernel().bounding_scalars();
    const auto sets_bound = [&](std::size_t i) { return bounds.contains(analysis.instruction(i).targets[0]->name); };
    for (const auto& loop : loops_) {
        if (!is_independent(loop)) continue;
        independent_.push_back(loop);
        if (all_of(members_, [&](std::size_t i) { return has(i, loop) || sets_bound(i); })) outermost_.push_back(loop);
    }
}

/// Whether every thread can run it for itself.
bool Parallelism::is_repeatable(std::size_t instruction) const {
    return all_of(analysis_.instruction(instruction).targets, [&](const ir::Expr& target) {
        return analysis_.kernel().variable(target->name).is_temporary() && target->args.empty() &&
               !lasting_.contains(target->name);
    });
}

bool Parallelism::is_known_at_launch(const ir::Instruction& instruction, const std::string& loop) const {
    if (instruction.bounds.empty()) return true;
    if (analysis_.as_ragged(loop) != nullptr) return false;
    const Set values = instruction.domain.onto([&](const std::string& name) {
        return name == loop || analysis_.kernel().is_parameter(name) || contains(host_, name);
    });
    const ir::Bounds ends = ir::bounds_of(values, loop);
    return ends.low && ends.high;
}

bool Parallelism::is_independent(const std::string& loop) const {
    AnalysisBudget::check();
    if (analysis_.finds_one_value(loop)) return false;
    const auto allows = [&](std::size_t i) {
        return has(i, loop) ? is_known_at_launch(analysis_.instruction(i), loop) : is_repeatable(i);
    };
    return all_of(members_, allows) && all_of(dependences_, [&](const Dependence* dependence) {
               if (!has(dependence->first, loop)) return true;
               return has(dependence->second, loop) ? !analysis_.crosses(*dependence, host_, loop, loop)
                                                    : !analysis_.holds_within(*dependence, host_);
           });
}

bool Parallelism::can_be_shared(const std::string& loop) const {
    return !any_of(dependences_, [&](const Dependence* dependence) { return analysis_.carries(loop, *dependence); });
}

Inames Parallelism::one_for_each_instruction(const Inames& candidates) const {
    Inames chosen;
    for (const auto& loop : candidates) {
        const auto is_taken = [&](std::size_t i) {
            return has(i, loop) && any_of(chosen, [&](const std::string& other) { return has(i, other); });
        };
        if (!any_of(members_, is_taken)) chosen.push_back(loop);
    }
    return chosen;
}

std::size_t Parallelism::count_accesses(const std::string& loop, Stride stride) const {
    std::size_t count = 0;
    for (const std::size_t i : members_)
        for (const auto& access : analysis_.array_accesses(i))
            count += analysis_.stride(access, loop) == stride ? 1 : 0;
    return count;
}

}  // namespace polyc::autoschedule
