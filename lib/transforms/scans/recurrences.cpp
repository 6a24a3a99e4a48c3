#include "transforms/scans/recurrences.h"

#include "domain/budget.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"

namespace polyc::transforms {
namespace {

using schedule::Instance;
using schedule::may_agree;

class LinearRecurrenceFinder {
  public:
    LinearRecurrenceFinder(const ir::Kernel& kernel, std::string variable, std::string iname)
        : kernel_(kernel), name_(std::move(variable)), iname_(std::move(iname)) {}

    LinearRecurrence run() {
        find_writers();
        find_body();
        if (!moves_along_sweep(found_.target)) take_in_readers();
        find_ends();
        find_dependents();
        if (any_of(kernel_.variables, [](const auto& entry) { return !entry.second.type; })) {
            inferred_ = kernel_;
            infer_types(*inferred_, Type::I32);
        }
        found_.type = known_type(typed().variable(name_).type);
        found_.value = value_of_iteration();
        find_previous();
        check_nothing_comes_between();
        if (found_.stays_in_one_cell()) check_cell_is_the_chains_own();
        if (!found_.stays_in_one_cell()) check_only_the_last_value_is_read();
        find_inputs();
        found_.step = as_linear_step(found_.value, found_.previous, found_.type, ir::Typer(typed(), Type::I32));
        return std::move(found_);
    }

  private:
    const Instruction& at(std::size_t index) const { return kernel_.instructions[index]; }
    const ir::Kernel& typed() const { return inferred_ ? *inferred_ : kernel_; }
    const Instruction& model() const { return at(found_.writers.back()); }
    const Inames& parts() const { return found_.sweep.parts; }
    /// The sweep's own iname, in terms of its parts.
    const Expr& time() const { return model().stamp.time[2 * found_.depth + 1]; }

    [[noreturn]] void refuse_at(const Location& where, const std::string& reason) const {
        Refusal refusal({}, cat("'{}' is no first-order recurrence along '{}': {}", name_, iname_, reason));
        if (where) refusal.note(where, "here");
        refusal.raise();
    }

    /// Whether two instructions are in the same first `loops` loops of the unscheduled kernel.
    static bool share_loops(const Instruction& a, const Instruction& b, std::size_t loops) {
        for (std::size_t depth = 0; depth < loops; ++depth)
            if (2 * depth + 2 >= std::min(a.stamp.time.size(), b.stamp.time.size()) ||
                !same(a.stamp.time[2 * depth], b.stamp.time[2 * depth]))
                return false;
        return true;
    }

    /// Whether it stands in the same loops as the writers, with no loop of its own, and runs once in each iteration.
    bool is_beside_writers(const Instruction& one) const {
        const auto& time = model().stamp.time;
        return one.kind == Instruction::Kind::Assign && one.inames == model().inames && one.stamp.conditions.empty() &&
               one.stamp.time.size() == time.size() &&
               ir::same({time.begin(), time.end() - 1}, {one.stamp.time.begin(), one.stamp.time.end() - 1});
    }

    /// Whatever its version: a value that one writer leaves for the next has a lifetime of its own.
    bool is_target(const Expr& node) const {
        return node->op == Op::Element && node->name == name_ && same(node->args, found_.target->args);
    }

    /// Among the statements and loops of the writers' innermost loop. Nothing if it is outside that.
    std::optional<std::int64_t> position_of(const Instruction& one) const {
        const std::size_t loops = model().stamp.time.size() / 2;
        return share_loops(one, model(), loops) ? std::optional(one.stamp.time[2 * loops]->integer) : std::nullopt;
    }

    void find_writers() {
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            if (!at(i).writes(name_)) continue;
            for (const auto& sweep : sweeps_around(kernel_, at(i))) {
                if (!sweep.is_called(iname_)) continue;
                found_.sweep = sweep;
                found_.writers.push_back(i);
            }
        }
        if (found_.writers.empty()) refuse_at({}, "nothing in that loop assigns to it");
        found_.target = inline_rules(model().targets[0]);
        found_.domain = Set::empty();
        for (const std::size_t i : found_.writers) {
            const Instruction& writer = at(i);
            if (writer.stamp.empty() || writer.has_idle_inames || kernel_.variable(name_).role > Role::Temporary)
                refuse_at(writer.where, "a transform has already moved it");
            if (!is_beside_writers(writer) || !is_target(inline_rules(writer.targets[0])) ||
                !same(writer.bounds, model().bounds))
                refuse_at(writer.where, "its assignments are not to one cell, in one loop");
            if (writer.assignment().is_atomic) refuse_at(writer.where, "its update is atomic");
            found_.domain = (found_.domain | writer.domain).simplified();
        }
        std::ranges::sort(found_.writers, {}, [&](std::size_t i) { return at(i).stamp.time.back()->integer; });
        if (!all_of(found_.target->args, ir::is_affine)) refuse_at(model().where, "its subscripts are not affine");
        if (kernel_.bounding_scalars().contains(name_)) refuse_at(model().where, "it bounds a loop");
        for (const auto& bound : model().bounds)
            if (any_of(inputs_of(model(), bound), [&](const auto& name) { return contains(parts(), name); }))
                refuse_at(model().where, cat("the bound '{}' changes along that loop", bound->name));
    }

    void find_body() {
        const auto& time = model().stamp.time;
        const auto has_part = [&](const Expr& component) { return moves_along_sweep(component); };
        const auto own = std::ranges::find_if(time, has_part);
        if (std::ranges::count_if(time, has_part) != 1 || !to_affine(*own))
            refuse_at(model().where, "that loop is not one of the kernel's own any more");
        found_.depth = static_cast<std::size_t>(own - time.begin()) / 2;
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            const bool is_copy = at(i).stamp.empty();
            if (is_copy ? at(i).has_iname(parts()[0]) : share_loops(at(i), model(), found_.depth + 1))
                found_.body.push_back(i);
            if (is_beside_writers(at(i)) && !contains(found_.writers, i)) found_.beside.push_back(i);
            if (is_copy && at(i).has_iname(parts()[0]) && touches(at(i), name_))
                refuse_at(at(i).where, "a transform has already copied it");
        }
        // They could not tell what a writer in another loop leaves in the cell of the previous value.
        if (any_of(found_.body, [&](std::size_t i) { return at(i).writes(name_) && !contains(found_.writers, i); }))
            found_.beside = {};
        accesses_ = accesses_by_variable(kernel_).at(name_);
    }

    bool moves_along_sweep(const Expr& cell) const {
        return any_of(variables_in(cell), [&](const auto& name) { return contains(parts(), name); });
    }

    /// Where a statement reads the cell and no writer runs, the step is to keep the value.
    void take_in_readers() {
        for (const std::size_t i : found_.beside) {
            if (!same(at(i).bounds, model().bounds)) continue;
            for (const auto& read : accesses_of(kernel_, i))
                if (is_target(read.expr) && read.is_certain && !read.domain.implies(found_.domain))
                    found_.domain = (found_.domain | read.domain).simplified();
        }
    }

    void find_ends() {
        const Affine time_now = *to_affine(time());
        const Affine any = Affine::name("#time");
        const Set times = (found_.domain & Set{equal(any, time_now)}).without(to_name_set(parts())).simplified();
        const auto runs_at = [&](std::int64_t distance) { return times.substituted("#time", time_now + distance); };
        found_.first = (found_.domain - runs_at(-1)).simplified();
        found_.last = (found_.domain - runs_at(1)).simplified();
        const Set earlier = times & Set{less(any, time_now)};
        if (!(found_.first & earlier & kernel_.context()).is_empty())
            refuse_at(model().where, "it skips iterations of that loop");
    }

    /// Where two instances are in one run of the sweep.
    Set in_one_run(const Instance& a, const Instance& b) const {
        const auto outer = static_cast<std::ptrdiff_t>(2 * found_.depth + 1);
        return may_agree({a.stamp().begin(), a.stamp().begin() + outer}, b.stamp()) & a.set() & b.set() &
               kernel_.context();
    }

    /// Whether a read may get what the sweep has stored.
    bool reads_results(const ir::Access& read) const {
        const Instance b(kernel_, read, "'b");
        return any_of(accesses_, [&](const ir::Access& write) {
            if (!write.is_write || !contains(found_.writers, write.instruction)) return false;
            const Instance a(kernel_, write, "'a");
            return !(may_agree(a.version(), b.version()) & may_agree(a.indices(), b.indices()) & in_one_run(a, b) &
                     comes_first(a, b))
                        .is_empty();
        });
    }

    /// The other variables whose values in the sweep follow from the recurrence's.
    void find_dependents() {
        std::set<std::size_t> readers;
        for (const auto& access : accesses_) {
            if (access.is_write || !contains(found_.body, access.instruction) || !reads_results(access)) continue;
            readers.insert(access.instruction);
            reads_of_results_.push_back(access.expr);
        }
        for (bool has_grown = true; std::exchange(has_grown, false);) {
            for (const std::size_t i : found_.body) {
                if (!readers.contains(i) && !any_of(variables_read(at(i)), is_dependent())) continue;
                for (const auto& target : at(i).targets)
                    has_grown = (target->name != name_ && dependents_.insert(target->name).second) || has_grown;
            }
        }
    }

    std::function<bool(const std::string&)> is_dependent() const {
        return [this](const std::string& name) { return dependents_.contains(name); };
    }

    /// A cell and its value, in terms of what holds at the start of the iteration.
    struct Known {
        Expr cell;
        Expr value;
        Set domain;
    };

    /// Follows the iteration up to the last writer, and looks through the dependents that it assigns on the way.
    Expr value_of_iteration() const {
        std::vector<std::size_t> order = filtered(found_.body, [&](std::size_t i) {
            return position_of(at(i)) && position_of(at(i)) <= position_of(model());
        });
        std::ranges::stable_sort(order, {}, [&](std::size_t i) { return position_of(at(i)); });
        std::map<std::string, Known> known;
        Expr value = found_.target;
        for (const std::size_t i : order) {
            AnalysisBudget::check();
            const Instruction& one = at(i);
            const auto resolved = [&](const Expr& expr) {
                return rewrite(inline_rules(expr), [&](const Expr& node) {
                    const auto entry = node->op == Op::Element ? known.find(node->name) : known.end();
                    if (entry != known.end() && same(node, entry->second.cell) &&
                        one.domain.implies(entry->second.domain))
                        return entry->second.value;
                    return is_target(node) && value != found_.target ? value : node;
                });
            };
            const auto as_stored = [&] {
                return ir::cast(resolved(one.values[0]), known_type(typed().variable(one.targets[0]->name).type));
            };
            if (contains(found_.writers, i)) {
                std::vector<Expr> conditions = mapped(one.predicates, resolved);
                if (!found_.domain.implies(one.domain))
                    conditions.insert(conditions.begin(), ir::to_expr(one.domain.given(found_.domain)));
                value = conditions.empty() ? as_stored() : chosen(ir::conjunction(conditions), as_stored(), value);
                continue;
            }
            const bool is_plain = is_beside_writers(one) && one.predicates.empty() && !one.assignment().is_atomic &&
                                  all_of(one.targets[0]->args, ir::is_affine);
            const Expr result = is_plain && dependents_.contains(one.targets[0]->name) ? as_stored() : nullptr;
            for (const auto& target : one.targets) {
                const auto reads_it = [&](const Expr& expr) {
                    return ir::variables_read({.values = {expr}}).contains(target->name);
                };
                if (value != found_.target && reads_it(value))
                    refuse_at(one.where, cat("'{}' changes between its assignments", target->name));
                std::erase_if(known, [&](const auto& entry) {
                    return entry.first == target->name || reads_it(entry.second.value);
                });
                if (result && !reads_it(result)) known[target->name] = {inline_rules(target), result, one.domain};
            }
        }
        return value;
    }

    /// After the two arms of an `if`, nothing is left of the value before.
    static Expr chosen(const Expr& condition, const Expr& value, const Expr& before) {
        if (before->op == Op::Select && same(condition, ir::negation(before->args[0])))
            return make(Op::Select, {before->args[0], before->args[1], value});
        return make(Op::Select, {condition, value, before});
    }

    std::vector<Expr> identity_of(const Expr& cell) const {
        const Expr spelt = with_spelt_versions(model(), cell);
        return kernel_.variable(name_).is_temporary() ? joined({spelt->version, spelt->args}) : spelt->args;
    }

    /// Whether a cell is always the one that the iteration before has stored in.
    bool holds_previous(const Expr& cell) const {
        const std::vector<Expr> stored = primed(identity_of(found_.target), parts());
        const std::vector<Expr> read = identity_of(cell);
        const Set neighbours = found_.domain & primed(found_.domain, parts()) & kernel_.context() &
                               may_agree({time()}, {primed({time()}, parts())[0] + ir::integer(1)});
        return stored.size() == read.size() && all_of(joined({stored, read}), ir::is_affine) &&
               neighbours.implies(may_agree(stored, read));
    }

    void find_previous() {
        if (!moves_along_sweep(found_.target) && holds_previous(found_.target)) found_.previous = found_.target;
        visit(found_.value, [&](const Expr& node) {
            if (node->op != Op::Element) return;
            if (dependents_.contains(node->name))
                refuse_at(node->where, cat("it reads '{}', which follows from its own earlier values", node->name));
            if (node->name == name_ && !found_.previous && !is_target(node) && holds_previous(node))
                found_.previous = node;
        });
        visit(found_.value, [&](const Expr& node) {
            const auto is_it = [&](const Expr& other) { return other && same(node, other); };
            // A read of the target that is left means what it held at the start of the iteration.
            if (!is_it(found_.previous) && (is_target(node) ? revisits_cells() : any_of(reads_of_results_, is_it)))
                refuse_at(node->where,
                          cat("it reads {}, which is not the value of the iteration before", to_string(node)));
        });
        if (!found_.previous) refuse_at(model().where, "no iteration reads the value of the one before");
    }

    ir::Access whole_write() const { return {{found_.target, found_.domain}, found_.writers.back(), true}; }

    /// Whether two iterations in one run of the sweep, that also agree on `tied`, store in one cell.
    bool revisits_cells(const std::vector<Expr>& tied = {}) const {
        const ir::Access write = whole_write();
        const Instance a(kernel_, write, "'a");
        const Instance b(kernel_, write, "'b");
        return !(may_agree(a.indices(), b.indices()) & may_agree(a.own(tied), b.own(tied)) & in_one_run(a, b))
                    .implies(may_agree(a.stamp(), b.stamp()));
    }

    void check_nothing_comes_between() const {
        const ir::Access write = whole_write();
        const Instance before(kernel_, write, "'a");
        const Instance now(kernel_, write, "'b");
        std::vector<Expr> chain = as_variables(without(model().inames, parts()));
        for (const auto& bound : model().bounds) chain.push_back(ir::variable(bound->name));
        const Set neighbours = may_agree(before.own(chain), now.own(chain)) & before.set() & now.set() &
                               may_agree({before.own(time()) + ir::integer(1)}, {now.own(time())}) & kernel_.context();
        for (const auto& access : accesses_) {
            if (!access.is_write || !contains(found_.body, access.instruction)) continue;
            const bool is_writer = contains(found_.writers, access.instruction);
            if (!is_writer && found_.stays_in_one_cell())
                refuse_at(access.expr->where, "its assignments are no longer in one loop");
            const Instance other(kernel_, access, "'c");
            const Set between = neighbours & other.set() & may_agree(before.indices(), other.indices()) &
                                comes_first(before, other) & comes_first(other, now);
            const auto inames = as_variables(model().inames);
            if (!is_writer && !between.is_empty())
                refuse_at(access.expr->where, "another assignment may change the value of the iteration before");
            if (is_writer && !between.implies(may_agree(other.own(inames), now.own(inames))))
                refuse_at(access.expr->where, "an inner loop stores in its cell several times in one iteration");
        }
    }

    /// Each iteration then gets a cell of its own, which has to serve all reads in the sweep.
    void check_cell_is_the_chains_own() const {
        if (revisits_cells({time()}))
            refuse_at(model().where, "an inner loop stores in its cell several times in one iteration");
        const ir::Access write = whole_write();
        const Instance stored(kernel_, write, "'a");
        const auto outer = static_cast<std::ptrdiff_t>(2 * found_.depth + 2);
        for (const auto& access : accesses_) {
            if (access.is_write || !contains(found_.body, access.instruction)) continue;
            const Instance read(kernel_, access, "'b");
            Set served = may_agree({read.stamp().begin(), read.stamp().begin() + outer}, stored.stamp()) &
                         may_agree(stored.indices(), read.indices()) & stored.set();
            for (const auto& bound : model().bounds)
                served =
                    served & may_agree({stored.own(ir::variable(bound->name))}, {read.own(ir::variable(bound->name))});
            // isl is slow to find out that the same time means the same parts.
            if (const Instruction& reader = at(access.instruction);
                is_inside(reader, parts()) && same(reader.stamp.time[2 * found_.depth + 1], time()))
                served = served & may_agree(stored.own(as_variables(parts())), read.own(as_variables(parts())));
            const auto is_the_reads = [](const std::string& name) { return !name.ends_with("'a"); };
            if (!all_of(access.expr->args, ir::is_affine) ||
                !(read.set() & kernel_.context()).implies(served.onto(is_the_reads)))
                refuse_at(access.expr->where,
                          "an iteration reads a cell of it that the same iteration does not store in");
        }
    }

    /// One store then takes the place of all writers.
    void check_only_the_last_value_is_read() const {
        for (const std::size_t i : found_.body)
            if (const auto position = position_of(at(i)); !contains(found_.writers, i) && touches(at(i), name_) &&
                                                          position > position_of(at(found_.writers[0])) &&
                                                          position < position_of(model()))
                refuse_at(at(i).where, "it is read between its assignments");
    }

    void find_inputs() {
        NameSet needed = ir::variables_read({.values = {found_.value}});
        needed.erase(name_);
        for (bool has_grown = true; std::exchange(has_grown, false);) {
            for (const std::size_t i : found_.body) {
                const auto is_needed = [&](const Expr& target) { return needed.contains(target->name); };
                if (!any_of(at(i).targets, is_needed) || !found_.inputs.insert(at(i).id).second) continue;
                has_grown = true;
                needed.merge(variables_read(at(i)));
                needed.erase(name_);
            }
        }
    }

    const ir::Kernel& kernel_;
    std::optional<ir::Kernel> inferred_;
    std::string name_;
    std::string iname_;
    LinearRecurrence found_;
    std::vector<ir::Access> accesses_;
    std::vector<Expr> reads_of_results_;
    NameSet dependents_;
};

}  // namespace

LinearRecurrence find_linear_recurrence(const ir::Kernel& kernel, const std::string& variable,
                                        const std::string& iname) {
    return LinearRecurrenceFinder(kernel, variable, iname).run();
}

}  // namespace polyc::transforms
