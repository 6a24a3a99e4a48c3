// make_scan: each iteration of a recurrence computes its own step as an item, and a scan composes the steps. The first
// iteration's item holds its whole value, so the scan's results are the recurrence's.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/scans/recurrences.h"
#include "transforms/scans/scan_steps.h"

namespace polyc::transforms {
namespace {

class RecurrenceScanner {
  public:
    RecurrenceScanner(ir::Kernel& kernel, LinearRecurrence recurrence)
        : kernel_(kernel),
          found_(std::move(recurrence)),
          name_(found_.target->name),
          model_(kernel.instructions[found_.writers.back()]) {
        model_.predicates = {};
        model_.domain = found_.domain;
        model_.statement = model_.statement_id();
        for (const std::size_t i : found_.body) body_.push_back(kernel.instructions[i].id);
        for (const std::size_t i : found_.writers) writers_.push_back(kernel.instructions[i].id);
    }

    void run() {
        // A scalar whose type a call has not given yet could still change the type that the steps were made for.
        if (!kernel_.variable(name_).type) kernel_.variables.at(name_).expected_type = found_.type;
        put_inputs_first();
        with_id(writers_.back()).domain = found_.domain;
        const auto [item, done] = add_items();
        ScanSteps scan(kernel_, found_.writers.back(), found_.sweep, found_.step.composition(), item, done);
        if (found_.stays_in_one_cell()) {
            give_each_iteration_a_cell(scan);
            return scan.insert();
        }
        store_result(found_.target, scan);
        hand_previous_to_readers(scan);
        scan.insert();
        for (std::size_t i = 0; i + 1 < writers_.size(); ++i) remove_instruction(kernel_, writers_[i]);
    }

  private:
    Instruction& with_id(const std::string& id) {
        return *std::ranges::find(kernel_.instructions, id, &Instruction::id);
    }

    /// What needs the scan's results now comes after the items, so neither they nor their inputs may wait for it.
    void put_inputs_first() {
        NameSet late;
        for (const auto& id : body_) {
            const Instruction& one = with_id(id);
            if (!found_.inputs.contains(id) && (touches(one, name_) || any_of(one.depends_on, [&](const auto& other) {
                                                    return late.contains(other);
                                                })))
                late.insert(id);
        }
        const std::function<void(const std::string&, NameSet&)> collect = [&](const std::string& id, NameSet& awaited) {
            if (!awaited.insert(id).second || !late.contains(id)) return;
            for (const auto& earlier : with_id(id).depends_on) collect(earlier, awaited);
        };
        const auto early_part = [&](const std::vector<std::string>& ids) {
            NameSet awaited;
            for (const auto& id : ids) collect(id, awaited);
            return filtered(std::vector(awaited.begin(), awaited.end()), [&](auto& id) { return !late.contains(id); });
        };
        for (const auto& id : body_) {
            if (!found_.inputs.contains(id)) continue;
            const std::vector<std::string> all = with_id(id).depends_on;
            for (auto& later : kernel_.instructions)
                if (contains(later.depends_on, id))
                    for (const auto& dropped : all)
                        if (late.contains(dropped)) add_once(later.depends_on, dropped);
            with_id(id).depends_on = early_part(all);
        }
        model_.depends_on = early_part(writers_);
    }

    /// Like the last writer, and at its time. Returns its id.
    std::string assign(const Expr& target, const Expr& value, const Set& domain,
                       const std::vector<std::string>& after) {
        Instruction made = model_;
        made.id = kernel_.fresh_id(cat("{}_{}", model_.id, target->name));
        made.targets = {target};
        made.values = {value};
        made.domain = domain;
        append(made.depends_on, after);
        return kernel_.instructions.emplace_back(std::move(made)).id;
    }

    Set after_first() const { return (found_.domain - found_.first).simplified(); }

    /// Returns the item, and the ids of what sets it.
    std::pair<ScanSteps::Tuple, std::vector<std::string>> add_items() {
        const Inames lanes = lanes_of(kernel_, found_.sweep);
        const LinearStep& step = found_.step;
        ScanSteps::Tuple item;
        std::vector<std::string> done;
        const auto add_cell = [&](std::string_view role, Type type) {
            const Expr cell = add_cells_like(kernel_, {found_.target}, cat("{}_{}", name_, role), Role::Derived,
                                             without(model_.inames, lanes), lanes)[0];
            ir::Variable& variable = kernel_.variables.at(cell->name);
            variable.type = type;
            variable.type_source.clear();
            return item.emplace_back(cell);
        };
        const Expr offset = add_cell("step", step.type);
        done.push_back(assign(offset, step.offset, after_first(), {}));
        done.push_back(assign(offset, ir::cast(found_.value, found_.type), found_.first, {}));
        if (step.scale) done.push_back(assign(add_cell("scale", step.type), step.scale, found_.domain, {}));
        if (step.restarts) done.push_back(assign(add_cell("restarts", Type::I32), step.restarts, found_.domain, {}));
        return {item, done};
    }

    /// A temporary that lives for one iteration of the sweep.
    Expr add_cell_for_iteration(std::string_view role, const std::vector<Expr>& subscripts) {
        const std::string name =
            add_temporary_like(kernel_, name_, cat("{}_{}", name_, role), Role::Temporary, model_.where);
        kernel_.variables.at(name).shape.resize(subscripts.size());
        kernel_.variables.at(name).is_array = !subscripts.empty();
        std::vector<Expr> version = {ir::integer(0)};
        for (std::size_t depth = 0; depth <= found_.depth; ++depth) version.push_back(schedule::stamp_iname(depth));
        return with_version(ir::element(name, subscripts, model_.where), version);
    }

    /// Sets a cell to the previous value before all else in an iteration. Returns the ids.
    std::vector<std::string> start_iteration(const Expr& cell, ScanSteps& scan) {
        const auto [before, ready] = scan.so_far(0, false);
        std::vector<std::string> ids = {assign(cell, before, after_first(), {ready}),
                                        assign(cell, found_.previous, found_.first, {ready})};
        for (const auto& id : ids) position_in_sweep(with_id(id)) = ir::integer(-1);
        return ids;
    }

    Expr& position_in_sweep(Instruction& instruction) const { return instruction.stamp.time[2 * found_.depth + 2]; }

    void store_result(const Expr& target, ScanSteps& scan) {
        const auto [result, ready] = scan.so_far(0, true);
        Instruction& last = with_id(writers_.back());
        last.targets = {target};
        last.values = {result};
        last.predicates = {};
        last.depends_on.push_back(ready);
        // The arms of an `if` need not wait for each other, but this now runs in both.
        for (const auto& id : writers_)
            if (id != last.id) add_once(last.depends_on, id);
    }

    /// As in `s = s + x[i]`. The variable itself only gives the first value and takes the last.
    void give_each_iteration_a_cell(ScanSteps& scan) {
        const Expr own = add_cell_for_iteration("now", found_.target->args);
        store_result(own, scan);
        const auto users =
            filtered(body_, [&](const auto& id) { return id != writers_.back() && touches(with_id(id), name_); });
        const auto comes_early = [&](const std::string& id) {
            return position_in_sweep(with_id(id))->integer <= position_in_sweep(model_)->integer;
        };
        const auto started = any_of(users, comes_early) ? start_iteration(own, scan) : std::vector<std::string>();
        for (const auto& id : users) {
            rewrite_cells(with_id(id), name_, [&](const Expr& cell) {
                return in_place_of(cell, with_args(with(own, &ir::Node::where, cell->where), cell->args));
            });
            append(with_id(id).depends_on, started);
        }
        append(with_id(writers_.back()).depends_on, started);
        if (!outlives_sweep()) return;
        const Instruction writer = with_id(writers_.back());
        const bool has_blocks = kernel_.tag(found_.sweep.parts[0]).kind == TagKind::Block;
        const Expr last = has_blocks ? add_cells_like(kernel_, {found_.target}, name_ + "_last", Role::Derived,
                                                      without(model_.inames, found_.sweep.parts))[0]
                                     : found_.target;
        // What waits for the writer then also waits for this.
        const std::string stored = assign(last, writer.values[0], found_.last, writer.depends_on);
        with_id(writer.id).depends_on.push_back(stored);
        if (has_blocks) store_in_next_launch(last);
    }

    /// The first block reads the variable, so the last one may not write it in the same launch.
    void store_in_next_launch(const Expr& last) {
        const Inames& parts = found_.sweep.parts;
        kernel_.variables.at(last->name).space = ir::AddressSpace::Global;
        Instruction barrier{.id = kernel_.fresh_id(model_.id + "_barrier"),
                            .kind = Instruction::Kind::GlobalBarrier,
                            .inames = {model_.inames.begin(), std::ranges::find(model_.inames, parts[0])},
                            .depends_on = body_,
                            .where = model_.where};
        std::erase_if(barrier.inames, [&](const std::string& iname) { return kernel_.tag(iname).is_hardware(); });
        barrier.domain = projected(kernel_, found_.domain, barrier.inames);
        const std::string stored = assign(found_.target, last, found_.last, {barrier.id});
        for (auto& later : kernel_.instructions)
            if (!later.has_iname(parts[0]) && any_of(later.depends_on, [&](auto& id) { return contains(body_, id); }))
                later.depends_on.push_back(stored);
        Instruction& store = with_id(stored);
        stand_for_all_iterations(store, parts, store.id);
        store.domain = store.domain.without(to_name_set(parts)).simplified();
        store.inames = without(store.inames, parts);
        kernel_.instructions.push_back(std::move(barrier));
    }

    /// Whether anything may read the last value: the caller, what follows the sweep, or its next run.
    bool outlives_sweep() const {
        if (!kernel_.variable(name_).is_temporary()) return true;
        const ir::Access write = {{found_.target, found_.last}, found_.writers.back(), true};
        const schedule::Instance a(kernel_, write, "'a");
        return any_of(accesses_by_variable(kernel_)[name_], [&](const ir::Access& read) {
            // A copy has no time of its own.
            if (kernel_.instructions[read.instruction].stamp.empty()) return true;
            const schedule::Instance b(kernel_, read, "'b");
            return !read.is_write &&
                   !(schedule::may_agree(a.version(), b.version()) & schedule::may_agree(a.indices(), b.indices()) &
                     comes_first(a, b) & a.set() & b.set() & kernel_.context())
                        .is_empty();
        });
    }

    /// Beside `y[i] = y[i - 1] + x[i]`, the other readers of `y[i - 1]` get it from the scan too, since its cell may be
    /// another block's.
    void hand_previous_to_readers(ScanSteps& scan) {
        std::optional<ScanSteps::Result> before;
        for (const std::size_t index : found_.beside) {
            Instruction& reader = kernel_.instructions[index];
            if (found_.inputs.contains(reader.id) || !reader.domain.implies(found_.domain)) continue;
            const auto from_scan = [&](const Expr& node) {
                if (!same(node, found_.previous)) return node;
                if (!before) before = scan.so_far(0, false);
                add_once(reader.depends_on, before->id);
                const Expr is_first = ir::to_expr(found_.first.given(found_.domain));
                return make(Op::Select, {is_first, node, ir::cast(before->cell, found_.type)});
            };
            rewrite_reads(reader, [&](const Expr& expr) { return rewrite(inline_rules(expr), from_scan); });
        }
    }

    ir::Kernel& kernel_;
    LinearRecurrence found_;
    std::string name_;
    Instruction model_;  ///< The last writer as it was, in all iterations of any writer.
    std::vector<std::string> body_;
    std::vector<std::string> writers_;
};

/// Whether the sweep's parts take the iterations in the order of the unscheduled kernel.
bool keeps_order(const ir::Kernel& kernel, const LinearRecurrence& recurrence) {
    const std::vector time = {kernel.instructions[recurrence.writers.back()].stamp.time[2 * recurrence.depth + 1]};
    return (recurrence.sweep.earlier_in(recurrence.domain) & kernel.context())
        .implies(comes_before(primed(time, recurrence.sweep.parts), time));
}

void make_scan(ir::Kernel& kernel, const Call& call) {
    const std::string variable = require_variable(kernel, call.text("variable")).name;
    const std::string iname = call.text("iname");
    if (!kernel.splits.contains(iname)) kernel.require_iname(iname);
    LinearRecurrence recurrence = find_linear_recurrence(kernel, variable, iname);
    if (const std::string obstacle = layout_obstacle(kernel, recurrence.sweep); !obstacle.empty()) refuse({}, obstacle);
    // A loop may have been turned round, so that its lanes go along its arrays.
    if (const Inames lanes = lanes_of(kernel, recurrence.sweep); !lanes.empty() && !keeps_order(kernel, recurrence))
        recurrence.sweep.backward_lane = lanes.back();
    if (!keeps_order(kernel, recurrence)) {
        Sweep sweep = recurrence.sweep;
        reverse(kernel, sweep);
        recurrence = find_linear_recurrence(kernel, variable, iname);
        recurrence.sweep = sweep;
    }
    if (!keeps_order(kernel, recurrence))
        refuse({}, cat("the parts of '{}' no longer take its iterations in their order", iname));
    RecurrenceScanner(kernel, std::move(recurrence)).run();
}

const Declaration declared_make_scan(
    "make_scan(variable: text, iname: text)", make_scan,
    "Makes a scan of a running accumulation or a first-order linear recurrence, so that threads can share its loop.");

}  // namespace
}  // namespace polyc::transforms
