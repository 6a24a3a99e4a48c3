#include "autoschedule/search/step_writer.h"

namespace polyc::autoschedule {
namespace {

using Renaming = Site::Renaming;

class StepWriter {
  public:
    StepWriter(Draft& draft, const Analysis& analysis) : draft_(draft), analysis_(analysis) {}

    std::vector<PlannedLaunch> run(const std::vector<Step>& steps) {
        if (steps.size() > 1 ||
            any_of(steps, [](const Step& step) { return !step.body.empty() || !step.fused.empty(); }))
            draft_.comment("The launches, and their loops.");
        separate(steps, {}, {});
        pass_tiles_on();
        return launches_;
    }

  private:
    std::string match(Span span) const { return match_of(analysis_.kernel(), span); }

    /// Unlike the user's own temporaries, what a rewrite has precomputed does not go to global memory by itself.
    void pass_tiles_on() {
        NameSet passed;
        for (const auto& dependence : analysis_.dependences()) {
            const auto parts_them = [&](const PlannedLaunch& launch) {
                return launch.step->span.has(dependence.first) != launch.step->span.has(dependence.second);
            };
            const ir::Variable& variable = analysis_.kernel().variable(dependence.variable);
            if (variable.role == ir::Variable::Role::Derived && variable.space == ir::AddressSpace::Automatic &&
                any_of(launches_, parts_them))
                passed.insert(variable.name);
        }
        if (!passed.empty()) draft_.call("set_temporary_address_space", {join(passed), "global"});
    }

    Renaming detach(const Inames& loops, Span span, Renaming names) {
        const Inames own = draft_.detach(loops, match(span));
        for (std::size_t i = 0; i < loops.size(); ++i) names[loops[i]] = own[i];
        return names;
    }

    void separate_launch(const Step& step, const Inames& host, const Renaming& outer_names) {
        const Span own = {step.span.first, step.fused.empty() ? step.span.end : step.fused[0].span.first};
        const Renaming names = detach(analysis_.loops_in(own, host), own, outer_names);
        for (const auto& part : step.fused) {
            const Inames loops = draft_.detach(part.grid, match(part.span));
            for (std::size_t axis = 0; axis < loops.size(); ++axis)
                draft_.call("rename_iname",
                            {loops[axis], names.at(step.mappings[0].points[axis]), named("existing_ok", true)});
        }
        double count = 1;
        for (const auto& loop : host) count *= analysis_.trips(step.span, loop);
        launches_.push_back({&step, names, host, count});
    }

    /// Gives each step loops of its own, and ends each launch that nothing else ends.
    void separate(const std::vector<Step>& steps, const Inames& host, const Renaming& names) {
        for (std::size_t i = 0; i < steps.size(); ++i) {
            const Step& step = steps[i];
            if (!step.body.empty()) {
                Inames inside = host;
                inside.push_back(step.host_loop);
                separate(step.body, inside, detach({step.host_loop}, step.span, names));
                continue;
            }
            separate_launch(step, host, names);
            const bool has_next = i + 1 < steps.size() && steps[i + 1].body.empty();
            if (has_next || (steps.size() == 1 && !host.empty()))
                draft_.call("add_barrier", {match(step.span), has_next ? match(steps[i + 1].span) : "",
                                            named("within_inames",
                                                  join(host, ", ", [&](const auto& loop) { return names.at(loop); }))});
        }
    }

    Draft& draft_;
    const Analysis& analysis_;
    std::vector<PlannedLaunch> launches_;
};

}  // namespace

std::vector<PlannedLaunch> separate_steps(Draft& draft, const Analysis& analysis, const std::vector<Step>& steps) {
    return StepWriter(draft, analysis).run(steps);
}

}  // namespace polyc::autoschedule
