// Four tests, each of whether a set of pairs is empty:
//
//   Reach      A read finds each value in storage that its thread can see.
//   Race       Two threads touch one cell, one of them writing, only with a barrier or a launch between them.
//              Given that, the order of the loop tree is the order of events.
//   Order      Of two accesses to one value, one of them a write, the one with the earlier stamp runs first.
//   Overwrite  No other value takes a value's storage between its write and its read.

#include "schedule/check/checks.h"

#include "ir/affine_conversion.h"
#include "schedule/block_scans.h"
#include "schedule/pairs.h"
#include "schedule/planning.h"

namespace polyc::schedule {
namespace {

using Role = ir::Variable::Role;

/// The schedule line to blame, and the iname that it is about.
struct Culprit {
    Location where;
    std::string iname;
};

class Checker {
  public:
    explicit Checker(const Plan& plan) : plan_(plan), kernel_(plan.kernel) {}

    void run() const {
        for_each_shared_pair(
            plan_, [&](const Execution& a, const Execution& b, const Set& same_cell) { check_race(a, b, same_cell); });
        for (const auto& hazard : plan_.hazards)
            if (!is_covered(plan_, hazard))
                fail_internal(cat("a barrier is missing between accesses to '{}'", hazard.array));
        for (const auto& entry : plan_.accesses) {
            const ir::Variable& variable = kernel_.variable(entry.first);
            const std::vector<Dependence> dependences = dependences_of(plan_, variable.name, false);
            for (const auto& dependence : dependences)
                if (variable.is_temporary() && dependence.is_flow()) check_reach(variable, dependence);
            for (const auto& dependence : dependences)
                if (!variable.argument().may_alias.empty() && dependence.is_flow())
                    check_in_place(variable, dependence);
            for (const auto& dependence : dependences) check_order(dependence);
            for (const auto& dependence : dependences)
                if (variable.role == Role::Accumulator && dependence.is_flow()) check_thread_order(dependence);
            for (const auto& dependence : dependences)
                if (variable.is_temporary() && dependence.is_flow()) check_overwrite(dependence);
        }
    }

  private:
    static const std::string& name_of(const Execution& execution) { return execution.access().expr->name; }

    /// How a message calls a variable: an accumulator has no name in the user's text.
    std::string subject(const std::string& name) const {
        const ir::Variable& variable = kernel_.variable(name);
        if (variable.role != Role::Accumulator) return cat("'{}'", name);
        const ir::Instruction& reader = kernel_.instructions[plan_.accesses.at(name).back().instruction];
        return cat("the reduction '{}' for '{}'", name, reader.targets.empty() ? reader.id : reader.targets[0]->name);
    }

    /// Such as "iteration t=1 reads a[0], which iteration t=0 writes".
    static std::string describe(const Example& example, const Execution& first, const Execution& second) {
        const bool is_exact =
            all_of(first.written_indices(), ir::is_affine) && all_of(second.written_indices(), ir::is_affine);
        return cat("{} {} {}, which {} {}", example.iteration(second), verb(second),
                   example.cell(name_of(second), second.written_indices()), example.iteration(first),
                   is_exact                  ? verb(first)
                   : first.access().is_write ? "may write"
                                             : "may read");
    }

    /// A promise that would have kept the two apart, if it also held across the loops outside it. Null if there is
    /// none.
    static Expr narrow_promise(const Example& example, const Execution& first, const Execution& second) {
        const std::vector<Expr> ours = first.version();
        const std::vector<Expr> theirs = second.version();
        for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i)
            if (is_promise(ours[i]) && is_promise(theirs[i]) &&
                example.value(ours[i]->args[0]) != example.value(theirs[i]->args[0]))
                return ours[i]->args.size() > 1 ? ours[i] : theirs[i];
        return nullptr;
    }

    Refusal refusal(const Example& example, const Culprit& culprit, const std::string& message, const Execution& first,
                    const Execution& second) const {
        const Location& here = second.access().expr->where;
        const Location& there = first.access().expr->where;
        Refusal result(culprit.where ? culprit.where : here, message);
        if (culprit.where && here) result.note(here, cat("this {} it", verb(second)));
        if (there && (there.source != here.source || there.begin != here.begin))
            result.note(there, cat("this {} it", verb(first)));
        const bool is_exact =
            all_of(first.written_indices(), ir::is_affine) && all_of(second.written_indices(), ir::is_affine);
        if (const Expr narrow = narrow_promise(example, first, second)) {
            const std::vector<Expr> outer(narrow->args.begin() + 1, narrow->args.end());
            result.help(
                cat("assume_distinct holds only within each iteration of {}; if no two iterations of all these "
                    "loops touch one cell, write assume_distinct(\"{}\", \"{}\")",
                    join(outer, ", ", [](const Expr& loop) { return cat("'{}'", loop->name); }), name_of(first),
                    narrow->name));
            result.help("if only those of the promised loop never do, make that the outer loop in the kernel");
        } else if (!is_exact && !kernel_.variable(name_of(first)).is_temporary()) {
            result.help(cat(
                "a subscript that is not affine may touch any cell; if different iterations of a loop never touch the "
                "same one, say so with assume_distinct(\"{}\", \"INAME\")",
                name_of(first)));
        }
        return result;
    }

    /// The tag that puts two executions in different threads or blocks.
    std::optional<Culprit> tag_between(const Example& example, const Execution& a, const Execution& b,
                                       std::size_t first_axis = 0) const {
        for (std::size_t axis = first_axis; axis < axis_count; ++axis) {
            if (example.value(a.ids(axis, axis + 1)[0]) == example.value(b.ids(axis, axis + 1)[0])) continue;
            std::string iname = a.placement().axes[axis].empty() ? b.placement().axes[axis] : a.placement().axes[axis];
            for (const auto& entry : plan_.launches[a.placement().launch].bases)
                if (iname.empty() && axis_of(kernel_.tag(entry.first)) == axis) iname = entry.first;
            if (!iname.empty()) return Culprit{kernel_.inames.at(iname).tagged_at, iname};
        }
        return std::nullopt;
    }

    /// The call that most likely put two executions in the wrong order.
    Culprit reordering(const Example& example, const Execution& a, const Execution& b) const {
        for (const auto* execution : {&a, &b})
            if (execution->instruction().stamp.empty()) return {execution->instruction().where};
        const auto differs = [&](const std::string& iname) {
            const Expr value = ir::variable(iname);
            return a.instruction().has_iname(iname) && b.instruction().has_iname(iname) &&
                   example.value(a.own(value)) != example.value(b.own(value));
        };
        for (auto priority = kernel_.priorities.rbegin(); priority != kernel_.priorities.rend(); ++priority)
            if (any_of(priority->inames, differs) && !any_of(a.instruction().inames, [&](const auto& iname) {
                    return kernel_.tag(iname).is_lane() && differs(iname);
                }))
                return {priority->where};
        for (const auto& iname : a.instruction().inames)
            if (const ir::Tag& tag = kernel_.tag(iname); (tag.is_lane() || tag.is_hardware()) && differs(iname))
                return {kernel_.inames.at(iname).tagged_at, iname};
        // A loop that a call has made, where the stamp shows no split.
        for (const auto* execution : {&b, &a})
            for (const auto& iname : execution->instruction().inames)
                if (const ir::Iname& loop = kernel_.inames.at(iname);
                    !contains(execution->instruction().stamp.inames, loop.origin.empty() ? iname : loop.origin))
                    return {loop.where};
        for (const auto& instruction : kernel_.instructions)
            if (instruction.stamp.empty()) return {instruction.where};
        return {kernel_.priorities.empty() ? Location() : kernel_.priorities.back().where};
    }

    void check_race(const Execution& a, const Execution& b, const Set& same_cell) const {
        const Set across_blocks = same_cell & must_differ(a.ids(0, first_thread_axis), b.ids(0, first_thread_axis));
        const Set at_once = same_cell & may_agree(a.time(), b.time()) &
                            must_differ(a.ids(first_thread_axis, axis_count), b.ids(first_thread_axis, axis_count));
        const bool is_across_blocks = !across_blocks.is_empty();
        if (!is_across_blocks && at_once.is_empty()) return;

        // Races need no stamps, but a message reads better with them, and in their order.
        Set points = is_across_blocks ? across_blocks : at_once;
        const auto with_stamp = [&](const Execution& plain, const std::string& suffix) {
            for (const auto& stamped : stamped_executions(plan_, plain.access(), suffix)) {
                if ((points & stamped.points()).is_empty()) continue;
                points = points & stamped.points();
                return stamped;
            }
            return plain;
        };
        const Execution one = with_stamp(a, "'a");
        const Execution other = with_stamp(b, "'b");
        const Example example(kernel_, points);
        const bool swaps = !one.access().is_write;
        const Execution& first = swaps ? other : one;
        const Execution& second = swaps ? one : other;
        const Culprit culprit =
            tag_between(example, first, second, is_across_blocks ? 0 : first_thread_axis).value_or(Culprit());
        Refusal result = refusal(
            example, culprit,
            cat("{} race on {}: {} in another {}{}", is_across_blocks ? "blocks" : "threads", subject(name_of(a)),
                describe(example, first, second), is_across_blocks ? "block" : "thread", example.sizes()),
            first, second);
        if (is_across_blocks && a.access().instruction != b.access().instruction)
            result.help("blocks can only wait for each other at a '... gbarrier'; add one, or keep both in one block");
        result.help(cat("leave '{}' a sequential loop", culprit.iname)).raise();
    }

    void check_reach(const ir::Variable& variable, const Dependence& flow) const {
        const std::size_t owners = owning_axes(variable);
        const Set in_another_launch =
            owners == 0 ? Set::empty() : flow.points & must_differ(flow.first.launch(), flow.second.launch());
        const bool crosses_launches = !in_another_launch.is_empty();
        const Set points = crosses_launches ? in_another_launch : crossings(plan_, flow, 0, owners);
        if (points.is_empty()) {
            const Set lost = flow.points & must_differ(flow.first.indices(), flow.second.indices());
            if (lost.is_empty()) return;
            if (variable.temporary().copy_axes == 0)
                fail_internal(cat("the storage of '{}' loses a value", variable.name));
            const Example example(kernel_, lost);
            refusal(example, {},
                    cat("'{}' is privatized, but {} to another copy{}", variable.name,
                        describe(example, flow.first, flow.second), example.sizes()),
                    flow.first, flow.second)
                .help("privatize only along loops that carry none of its values")
                .raise();
        }
        const bool crosses_blocks = !crosses_launches && !crossings(plan_, flow, 0, first_thread_axis).is_empty();
        const Example example(kernel_, crosses_blocks ? crossings(plan_, flow, 0, first_thread_axis) : points);
        const char* owner = crosses_launches ? "launch" : crosses_blocks ? "block" : "thread";
        const Culprit culprit = crosses_launches ? Culprit{variable.where}
                                                 : tag_between(example, flow.first, flow.second).value_or(Culprit());
        if (variable.role == Role::Accumulator)
            refusal(example, culprit,
                    cat("{} is spread over more than one {}: {} is in another {}{}", subject(variable.name), owner,
                        example.iteration(flow.first), owner, example.sizes()),
                    flow.first, flow.second)
                .help(variable.temporary().is_running
                          ? "a scan can be spread over threads and blocks, if its loop is tagged before "
                            "realize_reduction or make_scan"
                          : "a reduction can be spread over the threads of one block; over blocks it "
                            "takes two launches, which realize_reduction() makes, or cluster_blocks")
                .raise();
        refusal(example, culprit,
                cat("'{}' is in {} memory, but {} in another {}{}", variable.name, to_string(variable.space),
                    describe(example, flow.first, flow.second), owner, example.sizes()),
                flow.first, flow.second)
            .help(crosses_launches || crosses_blocks
                      ? "only global memory outlives a block"
                      : cat("make '{}' local, or split the loops that write and read it alike", variable.name))
            .raise();
    }

    /// Such an output is never read, so a read of it is one of the input that it is in this call. The unscheduled
    /// kernel reads each cell of that before it is written, but a transform may have moved a read to a later stamp.
    void check_in_place(const ir::Variable& output, const Dependence& flow) const {
        const ir::Instruction& reader = flow.second.instruction();
        const bool only_fills_buffer =
            kernel_.variable(reader.targets[0]->name).type_source == output.name && reader.stamp.empty();
        if (only_fills_buffer) return;
        const Example example(kernel_, flow.points);
        refusal(example, {},
                cat("under this schedule '{}' cannot be the same tensor as '{}': {} before it{}", output.name,
                    join(output.argument().may_alias, "' or '"), describe(example, flow.first, flow.second),
                    example.sizes()),
                flow.first, flow.second)
            .help("keep the temporary that held the value, or pass two tensors")
            .raise();
    }

    void check_order(const Dependence& dependence) const {
        const Execution& first = dependence.first;
        const Execution& second = dependence.second;
        const Set points = dependence.points & precedes(second.time(), first.time(), first.access().is_write) &
                           same_storage(plan_, first, second);
        if (points.is_empty()) return;
        const Example example(kernel_, points);
        const Culprit culprit = reordering(example, first, second);
        const bool is_stale = second.instruction().stamp.empty() && !second.access().is_write;
        Refusal result =
            refusal(example, culprit,
                    cat("{} {}: {}, but would now do so first{}",
                        is_stale ? "a copy would hold stale values of" : "this changes the order of accesses to",
                        subject(name_of(first)), describe(example, first, second) + " before it", example.sizes()),
                    first, second);
        if (is_stale) {
            result.help("sweep fewer loops, so that the copy is made after the write");
        } else if (!culprit.iname.empty()) {
            result.help(
                cat("'{}' runs each instruction for all of its iterations before the next; leave it sequential, or tag "
                    "it unr",
                    culprit.iname));
        } else {
            result.help("keep the loop that carries this dependence outside the others");
        }
        result.raise();
    }

    /// Threads combine their parts in their own order. That matters to a scan, and where the reduction does not
    /// commute.
    void check_thread_order(const Dependence& flow) const {
        const Execution& update = flow.first;
        const Execution& other = flow.second;
        const std::string& name = name_of(update);
        const bool is_update = &other.instruction() == &update.instruction();
        const bool reads_scan =
            !other.instruction().writes(name) && any_of(plan_.accesses.at(name), [&](const auto& access) {
                return kernel_.instructions[access.instruction].step().is_scan;
            });
        if (update.instruction().kind != ir::Instruction::Kind::Update || (!is_update && !reads_scan)) return;
        const auto member = [&](const Execution& execution) {
            std::vector<Expr> ids;
            for (const std::size_t axis : plan_.reduction_axes(name))
                ids.insert(ids.begin(), execution.ids(first_thread_axis, axis_count)[axis]);
            for (const std::size_t axis : scanned_grid_axes(plan_, name))
                ids.insert(ids.begin(), execution.ids(0, first_thread_axis)[axis]);
            return ids;
        };
        if (reads_scan) {
            const Set wanted = precedes(update.own(update.instruction().turn), other.own(other.instruction().turn));
            const Set taken = precedes(member(update), member(other));
            if (!(flow.points & wanted).implies(taken) || !(flow.points & taken).implies(wanted))
                Refusal(kernel_.variable(name).where, "this scan was made for threads that no longer run it in order")
                    .help("split and tag the loop that it sweeps before realize_reduction, and then leave it as it is")
                    .raise();
            return;
        }
        const Set points = flow.points & precedes(member(other), member(update));
        if (points.is_empty()) return;
        const Example example(kernel_, points);
        refusal(example, tag_between(example, update, other).value_or(Culprit()),
                cat("this changes the order of {}: {} would be combined after {}{}", subject(name),
                    example.iteration(update), example.iteration(other), example.sizes()),
                update, other)
            .help("give each thread consecutive iterations, or declare the reduction commutative if it is")
            .raise();
    }

    void check_overwrite(const Dependence& flow) const {
        const Execution& write = flow.first;
        const Execution& read = flow.second;
        const Set live = flow.points & same_storage(plan_, write, read);
        for (const auto& access : plan_.accesses.at(name_of(write))) {
            if (!access.is_write) continue;
            const Execution other(plan_, Instance(kernel_, access, "'c"));
            // The domains come last: they may have many pieces, and times or subscripts usually rule it out.
            std::optional<bool> may_take_storage;
            const auto ways_before_read = ways_to_precede(other.time(), read.time());
            for (const auto& after_write : ways_to_precede(write.time(), other.time())) {
                for (const auto& before_read : ways_before_read) {
                    const Set between = after_write.holds & before_read.holds;
                    if (may_take_storage == false || between.is_empty()) continue;
                    if (!may_take_storage)
                        may_take_storage = !(same_storage(plan_, other, read) &
                                             must_differ(other.identity(), read.identity()) & read.points())
                                                .is_empty();
                    if (!*may_take_storage || (between & live).is_empty()) continue;
                    const Set points =
                        where_both(plan_, other, read, live & between & same_storage(plan_, other, read)) &
                        must_differ(other.identity(), read.identity());
                    if (!points.is_empty()) refuse_overwrite(flow, other, points);
                }
            }
        }
    }

    [[noreturn]] void refuse_overwrite(const Dependence& flow, const Execution& other, const Set& points) const {
        const Example example(kernel_, points);
        refusal(example, reordering(example, other, flow.second),
                cat("{} would be overwritten while it is still needed: {}, but {} would write it in between{}",
                    subject(name_of(other)), describe(example, flow.first, flow.second), example.iteration(other),
                    example.sizes()),
                flow.first, flow.second)
            .help("keep the instructions that share it in the same loops, or give it a cell for each iteration")
            .raise();
    }

    const Plan& plan_;
    const ir::Kernel& kernel_;
};

}  // namespace

void check_legality(const Plan& plan) {
    Checker(plan).run();
}

}  // namespace polyc::schedule
