#include "autoschedule/mappings/threads.h"
#include "autoschedule/rewrites/rewrites.h"
#include "domain/wavefront.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"

namespace polyc::autoschedule {
namespace {

/// Neighbouring instructions in the same outer loops. What is inside those stays as it is.
struct Unit {
    Span span;
    LoopNest nest;
};

std::vector<Unit> units_of(const Analysis& analysis, std::size_t depth) {
    const ir::Kernel& kernel = analysis.kernel();
    std::vector<Unit> units;
    for (std::size_t i = analysis.span().first; i < analysis.span().end; ++i) {
        const Instruction& instruction = analysis.instruction(i);
        Inames loops = instruction.inames;
        loops.resize(std::min(depth, loops.size()));
        const bool is_same_statement =
            !units.empty() && analysis.instruction(i - 1).statement_id() == instruction.statement_id();
        if (units.empty() || (!is_same_statement && units.back().nest.loops != loops))
            units.push_back({{i, i}, {loops, Set::empty()}});
        LoopNest& nest = units.back().nest;
        units.back().span.end = i + 1;
        nest.iterations =
            (nest.iterations | projected(kernel, instruction.domain & kernel.context(), nest.loops)).simplified();
    }
    return units;
}

/// Nothing if a value that is private to an iteration passes from one unit to another.
std::optional<std::vector<NestDependence>> dependences_between(const Analysis& analysis,
                                                               const std::vector<Unit>& units) {
    const auto unit_of = [&](std::size_t instruction) -> std::size_t {
        return std::find_if(units.begin(), units.end(), [&](const Unit& unit) { return unit.span.has(instruction); }) -
               units.begin();
    };
    std::vector<NestDependence> between;
    for (const auto& dependence : analysis.dependences()) {
        const std::size_t first = unit_of(dependence.first);
        const std::size_t second = unit_of(dependence.second);
        NameSet loops;
        for (const auto& loop : units[first].nest.loops) loops.insert(loop + "'a");
        for (const auto& loop : units[second].nest.loops) loops.insert(loop + "'b");
        Set pairs = dependence.pairs.onto(
            [&](const std::string& name) { return loops.contains(name) || analysis.kernel().is_parameter(name); });
        if (first == second) pairs = pairs - in_same_iteration(units[first].nest.loops);
        if (pairs.is_empty()) continue;
        if (!analysis.can_outlive_launch(dependence.variable, {})) return std::nullopt;
        between.push_back({first, second, pairs.simplified()});
    }
    return between;
}

/// The loop that a time takes the place of: one that it leaves no gaps in, if there is one.
std::optional<std::size_t> replaced_loop(const Affine& time, const Inames& loops) {
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < loops.size(); ++i)
        if (const std::int64_t step = std::abs(time.coefficient(loops[i]));
            step != 0 && (!found || step <= std::abs(time.coefficient(loops[*found]))))
            found = i;
    return found;
}

/// Puts one loop around all units, whose iterations are the fronts of a wave through their outer `depth` loops.
bool skew(Draft& draft, const Analysis& analysis, std::size_t depth) {
    const std::vector<Unit> units = units_of(analysis, depth);
    if (!any_of(units, [&](const Unit& unit) { return unit.nest.loops.size() == depth; })) return false;
    const auto dependences = dependences_between(analysis, units);
    if (!dependences) return false;
    const std::vector<LoopNest> nests = mapped(units, [](const auto& unit) { return unit.nest; });
    const auto times = find_wavefront(nests, *dependences);
    if (!times) return false;

    draft.comment("No iteration depends on another of the same wave.");
    const std::string wave = draft.kernel().fresh_name("wave");
    for (std::size_t i = 0; i < units.size(); ++i) {
        const auto replaced = replaced_loop((*times)[i], nests[i].loops);
        if (!replaced) return false;
        const Inames loops = draft.detach(nests[i].loops, match_of(analysis.kernel(), units[i].span));
        ir::Substitution names;
        for (std::size_t loop = 0; loop < loops.size(); ++loop) names[nests[i].loops[loop]] = ir::variable(loops[loop]);
        Inames mapped = {i == 0 ? wave : draft.kernel().fresh_name(wave)};
        std::copy_if(loops.begin(), loops.end(), std::back_inserter(mapped),
                     [&](const auto& loop) { return loop != loops[*replaced]; });
        const ir::Expr time = substitute(ir::to_expr((*times)[i]), names);
        draft.call("map_domain",
                   {cat("{{ [{}] -> [{}] : {} = {} }}", join(loops), join(mapped), mapped[0], to_string(time))});
        if (i > 0) draft.call("rename_iname", {mapped[0], wave, named("existing_ok", true)});
    }
    return true;
}

}  // namespace

void offer_waves(const Analysis& part, Rewrites& offers) {
    // Waves take many launches.
    constexpr double least_microseconds = 150;
    const auto is_cycle = [](const Dependence& dependence) { return dependence.first >= dependence.second; };
    if (part.calls().target.is_cpu() || !any_of(part.dependences(), is_cycle)) return;
    const double at_best = std::max(least_microseconds, 2 * ideal_microseconds(part, part.span()));
    for (const std::size_t depth : {2, 3})
        offers.push_back({[&part, depth](Draft& draft) { return skew(draft, part, depth); }, at_best});
}

}  // namespace polyc::autoschedule
