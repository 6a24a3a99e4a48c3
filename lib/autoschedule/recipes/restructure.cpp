#include "autoschedule/recipes/recipes.h"

#include "autoschedule/steps.h"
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

/// For each inner loop of an update in place, where it writes what its other iterations read: `i - k` for a row `k`.
std::vector<Affine> pivots_of(const Analysis& analysis, std::size_t index) {
    const Instruction& instruction = analysis.instruction(index);
    std::vector<Affine> pivots;
    for (std::size_t depth = 1; depth < instruction.inames.size(); ++depth) {
        const std::string& loop = instruction.inames[depth];
        std::optional<Affine> pivot;
        for (const auto& read : analysis.array_accesses(index)) {
            if (read.is_write || read.expr->name != instruction.targets[0]->name) continue;
            const Set same_cell =
                schedule::may_agree(read.expr->args, instruction.targets[0]->args).onto([&](const std::string& name) {
                    return name == loop || name == instruction.inames[0] || analysis.kernel().is_parameter(name);
                });
            if (!same_cell.involves(loop)) continue;
            if (const auto value = same_cell.solved_for(loop); value && value->floors.empty())
                pivot = Affine::name(loop) - *value;
        }
        if (pivot) pivots.push_back(*pivot);
    }
    return pivots;
}

/// Runs the iterations before, at and after each pivot as instructions of their own.
bool partition(Draft& draft, const Analysis& analysis) {
    constexpr std::size_t most_pivots = 2;
    const Span span = analysis.span();
    const std::vector<Affine> pivots =
        span.end - span.first == 1 ? pivots_of(analysis, span.first) : std::vector<Affine>();
    if (pivots.empty() || pivots.size() > most_pivots) return false;
    std::vector<Conjunction> parts = {{}};
    for (const Affine& pivot : pivots) {
        std::vector<Conjunction> finer;
        for (const auto& part : parts)
            for (const Constraint& side : {less(pivot, {}), equal(pivot, {}), less({}, pivot)})
                finer.emplace_back(part).push_back(side);
        parts = std::move(finer);
    }
    parts.pop_back();
    draft.comment("Only the cells that all iterations read stand in the way of threads.");
    const auto conditions = mapped(parts, [&](const auto& part) { return ir::to_string(Set(part)); });
    draft.call("partition_instruction", {analysis.instruction(span.first).id, conditions});
    return true;
}

void restructure_part(Draft& draft, Span span, Ambition ambition) {
    // It has to pay for a schedule that is harder to read, and for the error of the estimates.
    constexpr double least_gain = 2;
    constexpr double least_microseconds = 100;
    const Analysis analysis(draft, span);
    double target = plan_steps(analysis, ambition).microseconds / least_gain;
    if (target < least_microseconds || target < 2 * ideal_microseconds(analysis, span)) return;
    const Draft original = draft;
    const auto consider = [&](const std::function<bool(Draft&)>& change) {
        Draft changed = original;
        try {
            if (!change(changed)) return;
            const std::size_t added = changed.kernel().instructions.size() - original.kernel().instructions.size();
            const double microseconds =
                plan_steps(Analysis(changed, {span.first, span.end + added}), ambition).microseconds;
            if (microseconds >= target) return;
            target = microseconds;
            draft = std::move(changed);
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
        }
    };
    for (const std::size_t depth : {2, 3}) consider([&](Draft& changed) { return skew(changed, analysis, depth); });
    consider([&](Draft& changed) { return partition(changed, analysis); });
}

}  // namespace

void restructure(Draft& draft, Ambition ambition) {
    const Analysis analysis(draft, {0, draft.kernel().instructions.size()});
    const std::vector<Span> parts = separable_parts(analysis, analysis.span(), {});
    // From the back, since a partition adds instructions.
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
        const auto is_own_cycle = [&](const Dependence& dependence) {
            return part->has(dependence.first) && part->has(dependence.second) && dependence.first >= dependence.second;
        };
        if (any_of(analysis.dependences(), is_own_cycle)) restructure_part(draft, *part, ambition);
    }
}

}  // namespace polyc::autoschedule
