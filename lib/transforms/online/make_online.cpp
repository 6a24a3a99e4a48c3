// make_online: a maximum and the sums of its exponentials take one pass. No stamp can prove that algebra, so this
// transform proves its own pattern (online_sums.h, weighted_terms.h), and stamps what it makes (tile_loop.h).

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "support/scalar_types.h"
#include "transforms/calls.h"
#include "transforms/online/masks.h"
#include "transforms/online/online_sums.h"
#include "transforms/online/tile_loop.h"
#include "transforms/reductions/speculation.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

class OnlineFusion {
  public:
    OnlineFusion(ir::Kernel& kernel, const Call& call)
        : kernel_(kernel), call_(call), peak_(call.text("peak")), found_(kernel, peak_, call.text("within")) {}

    void run() {
        inline_temporaries();
        const std::vector<std::string> sums = found_.sums();
        if (sums.empty())
            Refusal({}, cat("no sum in the loops of '{0}' has terms of the form exp(x - {0})", peak_))
                .note(found_.assignment().where, "this is the maximum")
                .help("put the maximum and its sums in one 'for' block")
                .raise();
        find_maximum();
        TileLoop loop(kernel_, without_masked_terms(sums), call_.integer("tile"), call_.integer("span"), call_.where());
        if (has_spans()) span_maximum_ = loop.store_maximum();
        for (const auto& sum : sums) move_sum(sum, loop);
        replace_maximum(loop);
        remove_unread_reductions(kernel_, replaced_reads_);
        sort_instructions(kernel_);
    }

  private:
    bool has_spans() const { return call_.integer("span") > 0; }
    Instruction& with_id(const std::string& id) {
        return *std::ranges::find(kernel_.instructions, id, &Instruction::id);
    }

    void inline_temporaries() {
        for (bool has_changed = true; std::exchange(has_changed, false);) {
            AnalysisBudget::check();
            std::vector reductions = {found_.maximum()};
            append(reductions, found_.sums());
            for (const auto& name : reductions) {
                const auto next = found_.temporary_to_inline(name);
                if (!next) continue;
                const auto within = named("within", "id:" + next->statement);
                apply_call(kernel_, make_call("assignment_to_subst", {next->temporary, within}, call_.where()));
                has_changed = true;
                break;
            }
        }
    }

    /// With no rules, its own reductions as expressions, and `any_term` for its iname.
    Expr term_of(const ReductionSteps& steps) {
        const Instruction& update = kernel_.instructions[steps.update];
        replaced_reads_.merge(variables_read(update));
        const Expr term = inline_rules(unfolded(kernel_, update.values[0], update.domain));
        return substitute(with_spelt_versions(found_.anchor(steps.update), term),
                          {{steps.loops[0], ir::variable(any_term)}});
    }

    Set terms_of(const ReductionSteps& steps) const {
        return kernel_.instructions[steps.update].domain.renamed(
            [&](const std::string& name) { return name == steps.loops[0] ? any_term : name; });
    }

    void find_maximum() {
        const ReductionSteps steps = found_.steps(found_.maximum());
        const auto& all = kernel_.instructions;
        maximum_ = {peak_,          all[steps.start], all[steps.update], all[steps.finish],
                    steps.loops[0], term_of(steps),   terms_of(steps)};
        for (const auto& name : ir::variables_read({.values = {maximum_.compared}, .bounds = maximum_.update.bounds}))
            if (found_.is_late(name, steps))
                refuse({}, cat("'{}' changes while the maximum '{}' is being taken", name, peak_));
    }

    /// Values of -inf have weights of 0, so the tiles need not go through them. `end_sum` gives a row that has no
    /// others its NaN, but spans would not.
    OnlineMaximum without_masked_terms(const std::vector<std::string>& sums) {
        const Set all = maximum_.terms & kernel_.context();
        const Set kept = (maximum_.terms & unmasked(kernel_, maximum_.compared)).simplified();
        const auto vanishes = [&](const std::string& sum) {
            const ReductionSteps steps = found_.steps(sum);
            const TermFacts facts = facts_for(steps);
            return vanishes_at_lowest(match_sum(steps, facts).term.weight, facts);
        };
        // A tile could no longer be copied whole if it had cells that no row reads.
        const NameSet rows = to_name_set(maximum_.start.inames);
        OnlineMaximum maximum = maximum_;
        if (!all.implies(kept) && kept.pieces().size() == 1 && all.without(rows).implies(kept.without(rows)) &&
            all_of(sums, vanishes) && (!has_spans() || all.without({any_term}).implies(kept.without({any_term}))))
            maximum.terms = kept;
        return maximum;
    }

    [[noreturn]] void refuse_sum(const ReductionSteps& steps, const std::string& reason) const {
        Refusal({}, reason)
            .note(kernel_.instructions[steps.start].where, "this is the sum")
            .help("leave it out with 'within'")
            .raise();
    }

    bool may_be_of_8_bits(const Expr& cast) const {
        const auto is_of_8_bits = [](Type type) { return is_float(type) && size_of(type) == 1; };
        if (cast->type) return is_of_8_bits(*cast->type);
        const bool names_type = cast->name.starts_with(ir::to_type_variable);
        if (!names_type && kernel_.variable(cast->name).type) return is_of_8_bits(*kernel_.variable(cast->name).type);
        const auto shared = kernel_.type_variables.find(names_type ? cast->name.substr(ir::to_type_variable.size())
                                                                   : kernel_.variable(cast->name).type_variable);
        if (shared == kernel_.type_variables.end()) return false;
        return shared->second.type ? is_of_8_bits(*shared->second.type) : any_of(shared->second.allowed, is_of_8_bits);
    }

    TermFacts facts_for(const ReductionSteps& steps) const {
        const auto is_late = [this, steps](const std::string& read) {
            return kernel_.variable(read).role == Role::Accumulator || found_.is_late(read, steps);
        };
        return {
            .is_peak = [this](const Expr& part) { return found_.is_peak(part); },
            .is_compared = [this](const Expr& part) { return same_unfolded(kernel_, part, maximum_.compared); },
            .is_late = [is_late](const Expr& part) { return any_of(ir::variables_read({.values = {part}}), is_late); },
            .varies = [this, steps](
                          const Expr& part) { return found_.varies(part, steps, inserted(steps.loops, 0, any_term)); },
            .may_saturate = [this](const Expr& cast) { return may_be_of_8_bits(cast); }};
    }

    OnlineSum match_sum(const ReductionSteps& steps, const TermFacts& facts) {
        const Instruction& start = kernel_.instructions[steps.start];
        const Set wanted = maximum_.terms & start.domain & kernel_.context();
        const Set own = terms_of(steps) & kernel_.context();
        if (!own.implies(wanted) || !wanted.implies(own) ||
            !all_of(kernel_.instructions[steps.update].bounds,
                    [&](const Expr& bound) { return maximum_.update.has_bound(bound->name); }))
            refuse_sum(steps, cat("this sum does not run over the same values as the maximum '{}'", peak_));

        const Expr whole = term_of(steps);
        // A condition on the whole sum may only be known at the end, so the sum is taken in any case.
        if (!kernel_.instructions[steps.update].predicates.empty() && has_node(whole, may_fault))
            refuse_sum(steps, "this sum is under a condition on data, and its terms may not be safe without that");
        const auto rows = std::ssize(maximum_.start.inames);
        OnlineSum sum{.start = start,
                      .columns = {start.inames.begin() + rows, start.inames.end()},
                      .term = as_weighted_term(whole, facts)};
        if (!found_.varies(whole, steps, sum.columns)) sum.columns = {};
        if (!sum.columns.empty() &&
            (found_.varies(sum.term.weight, steps, sum.columns) ||
             !is_inside(found_.anchor(steps.finish), sum.columns) || contains(sum.columns, maximum_.iname) ||
             start.bounds.size() != maximum_.start.bounds.size()))
            refuse_sum(steps, cat("this sum has a weight or a loop of its own for each {}", join(sum.columns)));
        sum.domain = start.domain.onto([&](const std::string& name) {
            return maximum_.start.has_iname(name) || contains(sum.columns, name) || kernel_.is_parameter(name) ||
                   maximum_.start.has_bound(name);
        });
        return sum;
    }

    void move_sum(const std::string& name, TileLoop& loop) {
        const ReductionSteps steps = found_.steps(name);
        const TermFacts facts = facts_for(steps);
        const OnlineSum sum = match_sum(steps, facts);
        const Expr accumulator = loop.add_sum(sum, facts);
        columns_.merge(to_name_set(sum.columns));
        if (has_spans()) {
            const Expr weight =
                reweighted(sum.term.weight, facts, as_compared(span_maximum_), found_.assignment().targets[0]);
            const Expr part = make(Op::Multiply, {weight, loop.store_sum(sum, accumulator)});
            return run_over_spans(kernel_.instructions[steps.update], steps.loops[0], sum.term.late(part), loop);
        }
        const std::vector ids = {kernel_.instructions[steps.start].id, kernel_.instructions[steps.update].id};
        end_sum(steps, sum, loop.so_far());
        rewrite_all_cells(kernel_, name, [&](const Expr& cell) { return with_version(cell, accumulator->version); });
        for (const auto& id : ids) remove_instruction(kernel_, id);
    }

    Expr as_compared(const Expr& value) const {
        return ir::make({.op = Op::Cast, .name = found_.maximum(), .args = {value}});
    }

    /// Its iname then numbers the spans, and the definition's own form gives what it does with -inf.
    void run_over_spans(Instruction& update, const std::string& iname, const Expr& term, const TileLoop& loop) {
        update.values = {substitute(term, {{any_term, ir::variable(iname)}})};
        update.domain = (update.domain.without({iname}) & loop.spans(iname)).simplified();
        update.bounds = maximum_.update.bounds;
    }

    /// The late factors come last. With them comes the NaN that the definition has if no value was above -inf.
    void end_sum(const ReductionSteps& steps, const OnlineSum& sum, const Expr& peak) {
        auto& all = kernel_.instructions;
        Instruction& finish = all[steps.finish];
        finish.stamp = found_.anchor(steps.finish).stamp;
        finish.inames = maximum_.start.inames;
        append(finish.inames, sum.columns);
        finish.stamp.time.resize(2 * finish.inames.size() + 1);
        finish.stamp.inames.resize(finish.inames.size());
        finish.domain = sum.domain;
        finish.bounds = maximum_.start.bounds;

        Instruction last = finish;
        last.id = kernel_.fresh_id(finish.targets[0]->name + "_end");
        last.kind = Instruction::Kind::Update;
        last.payload = ir::StepFacts{ir::Reduction::Product};
        last.values = {sum.term.late(make(Op::Add, {make(Op::Subtract, {peak, peak}), ir::integer(1)}))};
        last.domain = (sum.domain & maximum_.terms.without({any_term})).simplified();
        last.bounds = maximum_.update.bounds;
        last.turn = {ir::integer(1)};
        last.depends_on = {found_.assignment().id};
        for (const auto& name : ir::variables_read({.values = last.values}))
            for (std::size_t i = 0; i < steps.finish; ++i)
                if (all[i].writes(name)) last.depends_on.push_back(all[i].id);
        finish.depends_on = {last.id};
        all.insert(all.begin() + static_cast<std::ptrdiff_t>(steps.finish), std::move(last));
    }

    void replace_maximum(TileLoop& loop) {
        const std::vector<std::string> ids = loop.insert();
        if (has_spans()) {
            run_over_spans(with_id(maximum_.update.id), maximum_.iname, span_maximum_, loop);
            append(with_id(maximum_.start.id).depends_on, ids);
            return;
        }
        // The loops of the columns are opened once more, and what else they hold stays after the tiles.
        auto& all = kernel_.instructions;
        for (auto later = std::ranges::find(all, maximum_.finish.id, &Instruction::id); later != all.end(); ++later)
            if (later->writes(peak_) ||
                any_of(later->inames, [&](const auto& iname) { return columns_.contains(iname); }))
                append(later->depends_on, ids);
        with_id(found_.assignment().id).values = {loop.so_far()};
        replaced_reads_.insert(found_.maximum());
    }

    ir::Kernel& kernel_;
    const Call& call_;
    std::string peak_;
    OnlineSums found_;
    OnlineMaximum maximum_;
    Expr span_maximum_;
    NameSet columns_;
    NameSet replaced_reads_;
};

void make_online(ir::Kernel& kernel, const Call& call) {
    constexpr std::int64_t longest = 1 << 30;
    require_variable(kernel, call.text("peak"));
    const std::int64_t tile = call.integer("tile");
    const std::int64_t span = call.integer("span");
    if (tile < 1 || tile > longest) refuse({}, cat("a tile has from 1 to 2**30 values, not {}", tile));
    if (span < 0 || span > longest || span % tile != 0)
        refuse({}, cat("a span has whole tiles, and at most 2**30 values, but this one would have {}", span));
    OnlineFusion(kernel, call).run();
}

const Declaration declared_make_online(
    "make_online(peak: text, tile: integer, *, span: integer = 0, within: text = None)", make_online,
    "Takes a maximum and the sums of its exponentials in one pass, a tile at a time, and rescales the sums as it "
    "grows.");

}  // namespace
}  // namespace polyc::transforms
