#include "autoschedule/search/steps.h"

#include <limits>

#include "schedule/meaning/exits.h"

namespace polyc::autoschedule {
namespace {

/// Trying each neighbour in turn takes a time that grows with the square of their number.
constexpr std::size_t most_parts_to_merge = 64;

class StepPlanner {
  public:
    StepPlanner(const Analysis& analysis, bool may_fuse) : analysis_(analysis), may_fuse_(may_fuse) {}

    Steps plan(Span span, const Inames& host) const {
        Steps whole = as_launch(span, host);
        if (is_switched_off(span)) return whole;
        const std::vector<Span> parts = separable_parts(analysis_, span, host);
        Steps cut = parts.size() > 1 ? in_sequence(parts, host) : in_host_loop(span, host);
        return cut.microseconds < whole.microseconds ? cut : whole;
    }

  private:
    /// The host would still go through the loops of an arm that a flag rules out.
    bool is_switched_off(Span span) const {
        for (std::size_t i = span.first; i < span.end; ++i)
            if (!(analysis_.instruction(i).domain & analysis_.context()).is_empty()) return false;
        return true;
    }

    Steps as_launch(Span span, const Inames& host) const {
        const Mappings mappings = rank_mappings(Parallelism(analysis_, span, host));
        return {{{.span = span, .mappings = mappings}}, mappings[0].microseconds};
    }

    Steps in_sequence(const std::vector<Span>& parts, const Inames& host) const {
        Steps all;
        for (const Span& part : parts) {
            const Steps next = plan(part, host);
            all.microseconds += next.microseconds;
            const bool are_launches = !all.steps.empty() && all.steps.back().body.empty() && next.steps.size() == 1 &&
                                      next.steps[0].body.empty();
            const double saved =
                are_launches && parts.size() <= most_parts_to_merge ? merge(all.steps.back(), next.steps[0], host) : 0;
            all.microseconds -= saved;
            if (saved <= 0) append(all.steps, next.steps);
        }
        return all;
    }

    /// Makes two launches one if that saves time, and says how much.
    double merge(Step& first, const Step& second, const Inames& host) const {
        const Span both = {first.span.first, second.span.end};
        if (first.fused.empty()) {
            const Steps joint = as_launch(both, host);
            const double saved = first.mappings[0].microseconds + second.mappings[0].microseconds - joint.microseconds;
            if (saved > 0) {
                first = joint.steps[0];
                return saved;
            }
        }
        if (!may_fuse_ || !can_fuse(first, second, host)) return 0;
        first.span = both;
        first.fused.push_back({second.span, second.mappings[0].points});
        std::erase_if(first.mappings,
                      [points = first.mappings[0].points](const Mapping& other) { return other.points != points; });
        for (auto& mapping : first.mappings)
            mapping.microseconds += second.mappings[0].microseconds - latencies::launch;
        return latencies::launch;
    }

    /// Whether they are loops of like lengths, in which a thread of the second needs only its own results of the first.
    bool can_fuse(const Step& first, const Step& second, const Inames& host) const {
        const Inames& a = first.mappings[0].points;
        const Inames& b = second.mappings[0].points;
        const auto is_plain = [&](const Step& step) {
            const Span own = {step.span.first, step.fused.empty() ? step.span.end : step.fused[0].span.first};
            for (std::size_t i = own.first; i < own.end; ++i)
                if (analysis_.instruction(i).inames.size() != host.size() + a.size()) return false;
            return analysis_.loops_in(own, host).size() == a.size();
        };
        if (a.empty() || a.size() != b.size() || !is_plain(first) || !is_plain(second)) return false;
        for (std::size_t axis = 0; axis < a.size(); ++axis) {
            const double ratio = analysis_.trips(first.span, a[axis]) / analysis_.trips(second.span, b[axis]);
            if (ratio < 0.5 || ratio > 2) return false;
        }
        return all_of(analysis_.dependences(), [&](const Dependence& dependence) {
            if (!first.span.has(dependence.first) || !second.span.has(dependence.second)) return true;
            const Inames* grid = &a;
            for (const auto& part : first.fused)
                if (part.span.has(dependence.first)) grid = &part.grid;
            for (std::size_t axis = 0; axis < b.size(); ++axis)
                if (analysis_.crosses(dependence, host, (*grid)[axis], b[axis])) return false;
            return true;
        });
    }

    /// Takes forever unless one more loop is around all of the instructions.
    Steps in_host_loop(Span span, const Inames& host) const {
        Steps never = {{}, std::numeric_limits<double>::infinity()};
        const Inames& nest = analysis_.instruction(span.first).inames;
        if (nest.size() <= host.size()) return never;
        const std::string& loop = nest[host.size()];
        for (std::size_t i = span.first; i < span.end; ++i) {
            const Inames& other = analysis_.instruction(i).inames;
            if (other.size() <= host.size() || other[host.size()] != loop) return never;
            if (other.back() == loop && schedule::ends_endless_loop(analysis_.kernel(), analysis_.instruction(i)))
                return never;
        }
        for (const auto& dependence : analysis_.dependences())
            if (dependence.is_flow && span.has(dependence.first) && span.has(dependence.second) &&
                !analysis_.can_outlive_launch(dependence.variable, host) &&
                analysis_.crosses(dependence, host, loop, loop))
                return never;
        Inames inside = host;
        inside.push_back(loop);
        const Steps body = plan(span, inside);
        return {{{.span = span, .host_loop = loop, .body = body.steps}},
                analysis_.trips(span, loop) * body.microseconds};
    }

    const Analysis& analysis_;
    bool may_fuse_;
};

}  // namespace

std::vector<Span> separable_parts(const Analysis& analysis, Span span, const Inames& host) {
    // For each instruction, the last one that has to stay with it.
    std::map<std::size_t, std::size_t> reach;
    for (const auto& dependence : analysis.dependences()) {
        if (!span.has(dependence.first) || !span.has(dependence.second) || dependence.first == dependence.second)
            continue;
        const bool binds = dependence.first > dependence.second
                               ? analysis.holds_within(dependence, host)
                               : dependence.is_flow && !analysis.can_outlive_launch(dependence.variable, host);
        const auto [earlier, later] = std::minmax(dependence.first, dependence.second);
        if (binds) reach[earlier] = std::max(reach[earlier], later);
    }
    std::vector<Span> parts;
    std::size_t last = 0;
    for (std::size_t i = span.first; i < span.end; ++i) {
        if (parts.empty() ||
            (i > last && analysis.instruction(i).statement_id() != analysis.instruction(i - 1).statement_id()))
            parts.push_back({i, i});
        parts.back().end = i + 1;
        last = std::max({last, i, reach[i]});
    }
    return parts;
}

Steps plan_steps(const Analysis& analysis, bool may_fuse) {
    const Span span = analysis.span();
    return span.first == span.end ? Steps() : StepPlanner(analysis, may_fuse).plan(span, {});
}

}  // namespace polyc::autoschedule
