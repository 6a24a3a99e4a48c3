// A reduction is a scan if it only gains values as a loop around it, the sweep, goes on. It then keeps only the values
// that are new in each iteration. Their reduction is an item, and its readers get the scan of the items.

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/combiners.h"
#include "transforms/loops/loops.h"
#include "transforms/scans/scan_steps.h"

namespace polyc::transforms {
namespace {

using Tuple = std::vector<Expr>;

/// The same reduction, which puts its second tuple first.
std::shared_ptr<const ir::Combiner> with_operands_swapped(ir::Combiner combiner) {
    const std::size_t count = combiner.results.size();
    ir::Substitution swapped;
    for (std::size_t i = 0; i < 2 * count; ++i)
        swapped[ir::rule_parameter(combiner.name, i)] =
            ir::variable(ir::rule_parameter(combiner.name, (i + count) % (2 * count)));
    for (auto& result : combiner.results) result = substitute(result, swapped);
    return std::make_shared<const ir::Combiner>(std::move(combiner));
}

/// The update, and the steps of the reductions inside it.
std::vector<std::size_t> feeders_of(const ir::Kernel& kernel, const ReductionSteps& steps) {
    std::vector<std::size_t> feeders = {steps.update};
    NameSet read = variables_read(kernel.instructions[steps.update]);
    for (std::size_t i = steps.update; i-- > 0;) {
        const Instruction& step = kernel.instructions[i];
        if (step.targets.empty() || !read.contains(step.targets[0]->name) ||
            kernel.variable(step.targets[0]->name).role != Role::Accumulator)
            continue;
        feeders.push_back(i);
        read.merge(variables_read(step));
    }
    return feeders;
}

/// The iterations in which a reduction's result may be read. A condition in its expression can leave some out.
Set where_read(const ir::Kernel& kernel, const Instruction& start) {
    const NameSet known = to_name_set(start.domain.names());
    Set read = Set::empty();
    for (std::size_t i = 0; i < kernel.instructions.size(); ++i) {
        if (!any_of(variables_read(kernel.instructions[i]), [&](const auto& name) { return start.writes(name); }))
            continue;
        for (const auto& access : accesses_of(kernel, i))
            if (start.writes(access.expr->name)) read = (read | access.domain.onto(known)).simplified();
    }
    return start.domain.implies(read) ? start.domain : start.domain & read;
}

class ScanMaker {
  public:
    ScanMaker(ir::Kernel& kernel, ReductionSteps steps, Sweep sweep)
        : kernel_(kernel),
          steps_(std::move(steps)),
          sweep_(std::move(sweep)),
          parts_(sweep_.parts),
          lanes_(lanes_of(kernel, sweep_)),
          start_(kernel.instructions[steps_.start]),
          update_(kernel.instructions[steps_.update]),
          feeders_(feeders_of(kernel, steps_)),
          needed_(where_read(kernel, start_)),
          earlier_(sweep_.earlier_in(needed_)) {}

    /// Why this is no scan. Empty if it is one.
    std::string obstacle() const {
        const std::string& name = sweep_.name;
        if (!update_.stamp.conditions.empty() || update_.stamp.empty()) return "a transform has already moved it";
        if (any_of(parts_, [&](const std::string& part) { return depends_on(part); }))
            return cat("its values, its conditions or its bounds depend on '{}'", name);
        if (loses_values()) return cat("it loses values as '{}' goes on", name);
        for (const std::size_t feeder : feeders_)
            if (const Set& domain = kernel_.instructions[feeder].domain;
                !(domain & primed(update_.domain, parts_) & kernel_.context()).implies(primed(domain, parts_)))
                return cat("a reduction inside it depends on '{}'", name);
        if (!is_commutative(update_) && !adds_values_at(End::Back) && !adds_values_at(End::Front))
            return cat("it does not commute, and gains both earlier and later values as '{}' goes on", name);
        return layout_obstacle(kernel_, sweep_);
    }

    bool loses_values() const {
        return !(earlier_ & primed(update_.domain, parts_) & kernel_.context()).implies(update_.domain);
    }

    /// Otherwise there is nothing to save.
    bool gains_values() const {
        return !(earlier_ & update_.domain & kernel_.context()).implies(primed(update_.domain, parts_));
    }

    void run() {
        ir::StepFacts operation = update_.step();
        if (!is_commutative(update_) && !adds_values_at(End::Back))
            operation.combiner = with_operands_swapped(*operation.combiner);
        const Tuple item = keep_new_values();
        ScanSteps scan(kernel_, steps_.start, sweep_, operation, item, {kernel_.instructions[steps_.finish].id});
        for (std::size_t i = 0; i < item.size(); ++i) hand_to_readers(item[i]->name, scan, i);
        scan.insert();

        Nestings wishes;
        for (const auto& other : without(start_.inames, parts_))
            for (const auto& part : parts_) wishes.emplace_back(other, part);
        nest_loops(kernel_, wishes);
    }

  private:
    enum class End { Front, Back };

    bool is_accumulator(const Expr& node) const {
        return node->op == ir::Op::Element && kernel_.variable(node->name).role == Role::Accumulator;
    }

    /// Whether the values use an iname. With `in_versions`, only whether a temporary that they read lives in its loop.
    bool depends_on(const std::string& iname, bool in_versions = false) const {
        for (const std::size_t feeder : feeders_) {
            const Instruction& step = kernel_.instructions[feeder];
            for (const auto& expr : joined({step.values, step.predicates, step.bounds})) {
                const Expr own = rewrite(
                    inline_rules(expr), [&](const Expr& node) { return is_accumulator(node) ? ir::integer(0) : node; });
                bool depends = !in_versions && inputs_of(step, own).contains(iname);
                visit(own, [&](const Expr& node) {
                    for (const auto& part : node->version) depends = depends || inputs_of(step, part).contains(iname);
                });
                if (depends) return true;
            }
        }
        return false;
    }

    Set new_values() const {
        const Set seen = (earlier_ & primed(update_.domain, parts_)).onto([](const std::string& name) {
            return !name.ends_with('\'');
        });
        return ((update_.domain & needed_) - seen.simplified()).simplified();
    }

    /// Whether the new values all come before the old ones, or all after them.
    bool adds_values_at(End end) const {
        const Inames both = joined({parts_, steps_.loops});
        const Tuple old = primed(update_.turn, both);
        return (new_values() & earlier_ & primed(update_.domain, both) & kernel_.context())
            .implies(end == End::Back ? comes_before(old, update_.turn) : comes_before(update_.turn, old));
    }

    /// Returns the accumulators, which then hold an item.
    Tuple keep_new_values() {
        const Set fresh = new_values();
        const std::string only = steps_.loops.size() == 1 && !depends_on(steps_.loops[0], true) ? steps_.loops[0] : "";
        const auto value = only.empty() ? std::nullopt : (fresh & kernel_.context()).solved_for(only);
        for (const std::size_t feeder : feeders_) {
            Instruction& step = kernel_.instructions[feeder];
            const Instruction before = step;
            step.rewrite([&](const Expr& expr) {
                return rewrite(inline_rules(expr), [&](const Expr& node) {
                    return is_accumulator(node) ? with_spelt_versions(before, node) : node;
                });
            });
            // One execution now stands for all the iterations of the sweep that would have met its value.
            stand_for_all_iterations(step, parts_, start_.id);
            step.domain = (step.domain & fresh).simplified();
            if (!value) continue;
            step.domain = step.domain.substituted(only, *value).simplified();
            replace_inames(step, {only}, {}, {{only, ir::to_expr(*value)}});
        }
        // Lanes are opened again for each instruction, so the items of all of them are alive together.
        Tuple item;
        for (const auto& target : start_.targets) {
            const Expr cell = item.emplace_back(
                with_version(with_args(target, as_variables(lanes_)), version_of(without(start_.inames, lanes_))));
            kernel_.variables.at(cell->name).shape.resize(lanes_.size());
            for (auto& step : kernel_.instructions)
                if (step.writes(cell->name)) rewrite_cells(step, cell->name, [&](const Expr&) { return Expr(cell); });
        }
        return item;
    }

    void hand_to_readers(const std::string& name, ScanSteps& scan, std::size_t component) {
        std::optional<ScanSteps::Result> result;
        for (auto& reader : kernel_.instructions) {
            if (!variables_read(reader).contains(name)) continue;
            if (!is_inside(reader, start_.inames))
                refuse({}, cat("'{}' reads the reduction '{}' from other loops", reader.id, name));
            if (!result) result = scan.so_far(component, true);
            rewrite_cells(reader, name, [&](const Expr&) { return result->cell; });
            reader.depends_on.push_back(result->id);
        }
    }

    ir::Kernel& kernel_;
    ReductionSteps steps_;
    Sweep sweep_;
    Inames parts_;
    Inames lanes_;
    Instruction start_;  ///< As it was, like `update_`.
    Instruction update_;
    std::vector<std::size_t> feeders_;
    Set needed_;
    Set earlier_;  ///< Where the primed iteration of the sweep comes before the other.
};

/// The inames that they plainly use.
NameSet inputs_of_values(const Instruction& update) {
    NameSet names;
    for (const auto& value : update.values) names.merge(variables_in(inline_rules(value)));
    return names;
}

struct Attempt {
    std::string obstacle;
    bool is_made = false;
};

/// A reduction that only loses values gains them if its loop runs the other way.
Attempt try_to_scan(ir::Kernel& kernel, const ReductionSteps& steps, Sweep sweep, bool may_reverse = true) {
    ScanMaker maker(kernel, steps, sweep);
    const std::string obstacle = maker.obstacle();
    if (obstacle.empty() && maker.gains_values()) {
        maker.run();
        return {.is_made = true};
    }
    if (obstacle.empty() || !may_reverse || !maker.loses_values()) return {obstacle};
    // An earlier scan may have turned the loop round, which leaves its lanes as they are.
    if (const Inames lanes = lanes_of(kernel, sweep); !lanes.empty()) {
        Attempt attempt = try_to_scan(kernel, steps, {sweep.name, sweep.parts, lanes.back()}, false);
        if (attempt.is_made) return attempt;
    }
    if (maker.gains_values()) return {obstacle};
    if (const std::string carried = variable_carried_by(kernel, sweep); !carried.empty())
        return {cat("it loses values as '{}' goes on, and '{}' keeps that loop from running backward", sweep.name,
                    carried)};
    ir::Kernel reversed = kernel;
    reverse(reversed, sweep);
    Attempt attempt = try_to_scan(reversed, steps, sweep, false);
    if (attempt.is_made) kernel = std::move(reversed);
    return attempt;
}

}  // namespace

bool is_scan_along(const ir::Kernel& kernel, const std::string& accumulator, const std::string& iname) {
    const ReductionSteps steps = steps_of(kernel, accumulator);
    if (steps.loops.empty() || inputs_of_values(kernel.instructions[steps.update]).contains(iname)) return false;
    ir::Kernel trial = kernel;
    return try_to_scan(trial, steps, {iname, {iname}}).is_made;
}

void make_scans(ir::Kernel& kernel, const std::vector<std::string>& accumulators, const std::string& wanted,
                bool is_forced) {
    if (!wanted.empty() && !kernel.splits.contains(wanted)) kernel.require_iname(wanted);
    Refusal refusal({}, accumulators.empty() ? "there is no reduction to make a scan of" : "no reduction is a scan");
    bool has_scan = false;
    // The outermost first, since a scan inside a reduction ties its values to the loops around it.
    for (const auto& accumulator : std::vector(accumulators.rbegin(), accumulators.rend())) {
        const ReductionSteps steps = steps_of(kernel, accumulator);
        const Instruction start = kernel.instructions[steps.start];
        for (const auto& sweep : sweeps_around(kernel, start)) {
            AnalysisBudget::check();
            if (!wanted.empty() && !sweep.is_called(wanted)) continue;
            const auto [obstacle, is_made] = try_to_scan(kernel, steps, sweep);
            if (!obstacle.empty())
                refusal.note(start.where, cat("this is no scan along '{}': {}", sweep.name, obstacle));
            has_scan = has_scan || obstacle.empty();
            if (is_made) break;
        }
    }
    if (is_forced && !has_scan)
        refusal.help("a scan is a reduction such as out[i] = sum(j, a[j]), over 0 <= j <= i or i <= j < n").raise();
}

}  // namespace polyc::transforms
