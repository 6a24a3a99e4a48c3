// A scan is a reduction that only gains values as a loop around it, the sweep, goes on. It is made in two steps:
//
//   1. The reduction keeps only the values that are new in each iteration of the sweep. Their reduction is an item.
//   2. A running accumulator folds the items, and the reduction's readers get its value after each.
//
// If threads share the sweep, each first folds its own items. A scan of those parts over the threads then gives each
// the value that its running accumulator starts from. A carry takes the total on to the next turn of any outer part.

#include "transforms/reductions/reduction_steps.h"

#include <utility>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/types/combiners.h"
#include "transforms/loops/loops.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;
using Tuple = std::vector<Expr>;

template <class Item>
std::vector<Item> joined(std::initializer_list<std::vector<Item>> lists) {
    std::vector<Item> all;
    for (const auto& list : lists) append(all, list);
    return all;
}

Inames without(Inames inames, const Inames& dropped) {
    std::erase_if(inames, [&](const std::string& iname) { return contains(dropped, iname); });
    return inames;
}

/// The parts that splits have made of one loop, outermost first.
struct Sweep {
    std::string name;
    Inames outer;
    Inames threads;
    Inames inner;  ///< All of them, if none is on threads.

    Inames all() const { return joined({outer, threads, inner}); }
};

/// Innermost first.
std::vector<Sweep> sweeps_around(const ir::Kernel& kernel, const Instruction& start) {
    std::vector<Sweep> sweeps;
    for (const auto& iname : start.inames) {
        const std::string& origin = kernel.inames.at(iname).origin;
        const std::string& name = origin.empty() ? iname : origin;
        auto sweep = std::find_if(sweeps.begin(), sweeps.end(), [&](const Sweep& one) { return one.name == name; });
        if (sweep == sweeps.end()) sweep = sweeps.insert(sweeps.begin(), {name});
        if (kernel.tag(iname).kind != TagKind::Thread) {
            sweep->inner.push_back(iname);
            continue;
        }
        append(sweep->threads.empty() ? sweep->outer : sweep->threads, std::exchange(sweep->inner, {}));
        sweep->threads.push_back(iname);
    }
    return sweeps;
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
          parts_(sweep_.all()),
          start_(kernel.instructions[steps_.start]),
          update_(kernel.instructions[steps_.update]),
          feeders_(feeders_of(kernel, steps_)),
          needed_(where_read(kernel, start_)),
          earlier_(comes_before(primed(as_variables(parts_), parts_), as_variables(parts_)) & needed_ &
                   primed(needed_, parts_)) {}

    /// Why this is no scan. Empty if it is one.
    std::string obstacle() const {
        const std::string& name = sweep_.name;
        if (!update_.stamp.conditions.empty() || update_.stamp.empty()) return "a transform has already moved it";
        if (any_of(parts_, [&](const std::string& part) { return depends_on(part); }))
            return cat("its values, its conditions or its bounds depend on '{}'", name);
        const Set pairs = earlier_ & primed(update_.domain, parts_) & kernel_.context();
        if (!pairs.implies(update_.domain)) return cat("it loses values as '{}' goes on", name);
        for (const std::size_t feeder : feeders_)
            if (const Set& domain = kernel_.instructions[feeder].domain;
                !(domain & primed(update_.domain, parts_) & kernel_.context()).implies(primed(domain, parts_)))
                return cat("a reduction inside it depends on '{}'", name);
        if (!is_commutative(update_) && !adds_only_later_values())
            return cat("it does not commute, and gains earlier values as '{}' goes on", name);
        return layout_obstacle();
    }

    /// Otherwise there is nothing to save.
    bool gains_values() const {
        return !(earlier_ & update_.domain & kernel_.context()).implies(primed(update_.domain, parts_));
    }

    void run() {
        for (const auto& iname : sweep_.inner)
            if (kernel_.tag(iname).is_lane()) lanes_.push_back(iname);
        const std::vector<std::string> outside = dependencies_outside();
        const Tuple item = keep_new_values();
        const std::string item_done = kernel_.instructions[steps_.finish].id;
        const Inames others = without(start_.inames, parts_);
        const Tuple running =
            accumulator("running", sweep_.threads.empty() ? others : without(start_.inames, sweep_.inner));
        for (const auto& cell : running) kernel_.variables.at(cell->name).edit_temporary().is_running = true;

        std::vector<std::string> after = {item_done};
        Tuple turn = as_variables(sweep_.inner);
        if (sweep_.threads.empty()) {
            after.push_back(add(Kind::Start, running, {}, others, outside, {}));
        } else {
            append(after, start_from_earlier_threads(running, item, item_done, outside));
            turn = joined({thread_turn(2), turn});
        }
        const std::string folded =
            add(Kind::Update, running, item, start_.inames, after, joined({turn, {ir::integer(0)}}));
        hand_to_readers(running, item, folded, joined({turn, {ir::integer(1)}}));
        unroll_lanes();
        append(kernel_.instructions, added_);
        sort_instructions(kernel_);

        Nestings wishes;
        for (const auto& other : others)
            for (const auto& part : parts_) wishes.emplace_back(other, part);
        nest_loops(kernel_, wishes);
    }

  private:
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

    bool adds_only_later_values() const {
        const Inames both = joined({parts_, steps_.loops});
        return (new_values() & earlier_ & primed(update_.domain, both) & kernel_.context())
            .implies(comes_before(primed(update_.turn, both), update_.turn));
    }

    std::string layout_obstacle() const {
        int axis = 3;
        for (const auto& part : parts_) {
            const ir::Tag& tag = kernel_.tag(part);
            const bool is_among_threads = contains(sweep_.threads, part);
            if (tag.kind == TagKind::Block || tag.kind == TagKind::AnyThread)
                return cat("'{}' is tagged {}, and a scan can only be spread with l.0 to l.2", part, to_string(tag));
            if (is_among_threads && (tag.kind != TagKind::Thread || tag.axis >= std::exchange(axis, tag.axis)))
                return cat("the parts of '{}' that are on threads must be neighbours, with l.0 innermost", sweep_.name);
            if (tag.is_lane() && part != parts_.back())
                return cat("'{}' is tagged {}, but is not the innermost part of '{}'", part, to_string(tag),
                           sweep_.name);
        }
        return "";
    }

    /// What the reduction waits for, directly or not, outside the sweep.
    std::vector<std::string> dependencies_outside() const {
        std::vector<std::string> outside;
        NameSet awaited = to_name_set(start_.depends_on);
        for (std::size_t i = steps_.start; i-- > 0;) {
            const Instruction& other = kernel_.instructions[i];
            if (!awaited.contains(other.id)) continue;
            if (any_of(parts_, [&](const std::string& part) { return other.has_iname(part); })) {
                awaited.merge(to_name_set(other.depends_on));
            } else {
                outside.push_back(other.id);
            }
        }
        return outside;
    }

    /// One execution now stands for all the iterations of the sweep that would have met its value.
    void stand_for_all_iterations(Instruction& step) const {
        ir::Substitution any;
        for (const auto& part : parts_) any[part] = ir::variable(cat("#{}#{}", start_.id, part));
        step.stamp.conditions.push_back(substitute(ir::to_expr(step.domain), any));
        for (auto& component : step.stamp.time) component = substitute(component, any);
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
            stand_for_all_iterations(step);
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

    Tuple accumulator(std::string_view job, const Inames& loops) {
        return add_cells_like(kernel_, start_.targets, cat("{}_{}", start_.targets[0]->name, job), Role::Accumulator,
                              loops);
    }

    /// Returns its id.
    std::string add(Kind kind, const Tuple& targets, const Tuple& values, const Inames& loops,
                    const std::vector<std::string>& after, const Tuple& turn) {
        Instruction step = step_within(kernel_, steps_.start, loops, kind);
        step.id = kernel_.fresh_id(cat("{}_scan{}", start_.targets[0]->name, added_.size()));
        step.targets = targets;
        step.values = values;
        step.turn = turn;
        if (kind == Kind::Finish) step.edit_step().is_scan = true;
        append(step.depends_on, after);
        return added_.emplace_back(std::move(step)).id;
    }

    Tuple thread_turn(std::int64_t position) const {
        return joined(
            {as_variables(sweep_.outer), {ir::integer(0)}, as_variables(sweep_.threads), {ir::integer(position)}});
    }

    /// Returns the ids of the last steps.
    std::vector<std::string> start_from_earlier_threads(const Tuple& running, const Tuple& item,
                                                        const std::string& item_done,
                                                        const std::vector<std::string>& outside) {
        const Inames in_thread = without(start_.inames, sweep_.inner);
        const Inames in_block = without(in_thread, sweep_.threads);
        const Tuple part = accumulator("part", in_block);
        const Tuple total = accumulator("total", in_block);
        std::string last = add(Kind::Start, part, {}, in_block, outside, {});
        last = add(Kind::Update, part, item, start_.inames, {last, item_done},
                   joined({thread_turn(2), as_variables(sweep_.inner)}));
        last = add(Kind::Finish, joined({part, total}), {}, in_block, {last}, {});
        last = add(Kind::Start, running, {}, in_thread, {last}, {});
        if (!sweep_.outer.empty()) {
            const Inames others = without(in_block, sweep_.outer);
            const Tuple carry = accumulator("carry", others);
            for (const auto& cell : carry) kernel_.variables.at(cell->name).edit_temporary().is_running = true;
            const std::string started = add(Kind::Start, carry, {}, others, outside, {});
            last = add(Kind::Update, running, carry, in_thread, {started, last}, thread_turn(0));
            last = add(Kind::Update, carry, total, in_block, {last},
                       joined({as_variables(sweep_.outer), {ir::integer(1)}}));
        }
        return {add(Kind::Update, running, part, in_thread, {last}, thread_turn(1))};
    }

    void hand_to_readers(const Tuple& running, const Tuple& item, const std::string& folded, const Tuple& turn) {
        const Tuple results = add_cells_like(kernel_, item, item[0]->name + "_so_far", Role::Derived,
                                             without(start_.inames, lanes_), lanes_);
        for (std::size_t i = 0; i < item.size(); ++i) {
            const std::string& name = item[i]->name;
            std::vector<Instruction*> readers;
            for (auto& other : kernel_.instructions)
                if (variables_read(other).contains(name)) readers.push_back(&other);
            if (readers.empty()) {
                kernel_.variables.erase(results[i]->name);
                continue;
            }
            const std::string id = add(Kind::Assign, {results[i]}, {running[i]}, start_.inames, {folded}, turn);
            for (Instruction* reader : readers) {
                if (!is_inside(*reader, start_.inames))
                    refuse({}, cat("'{}' reads the reduction '{}' from other loops", reader->id, name));
                rewrite_cells(*reader, name, [&](const Expr&) { return results[i]; });
                reader->depends_on.push_back(id);
            }
        }
    }

    /// The running accumulator goes through a thread's lanes one by one.
    void unroll_lanes() {
        for (const auto& lane : lanes_) {
            const std::string copy = kernel_.fresh_name(lane);
            kernel_.inames[copy] = kernel_.inames.at(lane);
            kernel_.inames.at(copy).tag = {TagKind::Unroll};
            for (auto& step : added_)
                if (step.has_iname(lane)) rename_iname_in(step, lane, copy);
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
    std::vector<Instruction> added_;
};

}  // namespace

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
            if (!wanted.empty() && sweep.name != wanted && !contains(sweep.all(), wanted)) continue;
            ScanMaker maker(kernel, steps, sweep);
            const std::string obstacle = maker.obstacle();
            if (!obstacle.empty())
                refusal.note(start.where, cat("this is no scan along '{}': {}", sweep.name, obstacle));
            has_scan = has_scan || obstacle.empty();
            if (!obstacle.empty() || !maker.gains_values()) continue;
            maker.run();
            break;
        }
    }
    if (is_forced && !has_scan)
        refusal.help("a scan is a reduction such as out[i] = sum(j, a[j]), over 0 <= j <= i").raise();
}

}  // namespace polyc::transforms
