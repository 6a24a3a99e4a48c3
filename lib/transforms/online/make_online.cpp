// make_online: a maximum and the sums of its exponentials go through their values together, a tile at a time.
//
//     peak_so_far = -inf, and each sum starts
//     for j_outer
//         peak_score[j_inner] = x where the domain has a value, and else -inf
//         peak_before = peak_so_far
//         peak_so_far = maximum(peak_before, max(j_inner, peak_score[j_inner]))
//         peak_base = 0 if peak_so_far == -inf else peak_so_far
//         peak_rescale = 1 if peak_before == -inf else exp(peak_before - peak_base)
//         peak_weight[j_inner] = exp(peak_score[j_inner] - peak_base)
//         sum = sum * peak_rescale, and then the tile's terms are added
//
// No stamp can prove that algebra, so this transform proves its own pattern, and stamps what it makes.

#include <limits>

#include "domain/budget.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/calls.h"
#include "transforms/online/online_sums.h"
#include "transforms/online/weighted_terms.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

using Kind = Instruction::Kind;

/// Stands for the iname of each reduction, so that their terms can be compared.
const std::string any_term = "#term";

Expr minus_infinity() {
    return ir::make({.op = Op::Float, .real = -std::numeric_limits<double>::infinity()});
}

Expr unless_lowest(const Expr& tested, double otherwise, const Expr& value) {
    return make(Op::Select,
                {make(Op::Equal, {tested, minus_infinity()}), ir::make({.op = Op::Float, .real = otherwise}), value});
}

Expr as_type_of(const Expr& cell, const Expr& value) {
    return ir::make({.op = Op::Cast, .name = cell->name, .args = {value}});
}

Inames with_more(Inames loops, const Inames& more) {
    append(loops, more);
    return loops;
}

class OnlineFusion {
  public:
    OnlineFusion(ir::Kernel& kernel, const Call& call)
        : kernel_(kernel),
          peak_(call.text("peak")),
          length_(call.integer("tile")),
          at_(call.where()),
          found_(kernel, peak_, call.text("within")) {}

    void run() {
        inline_temporaries();
        const std::vector<std::string> sums = found_.sums();
        if (sums.empty())
            Refusal({}, cat("no sum in the loops of '{0}' has terms of the form exp(x - {0})", peak_))
                .note(found_.assignment().where, "this is the maximum")
                .help("put the maximum and its sums in one 'for' block")
                .raise();
        tile_maximum();
        for (const auto& sum : sums) tile_sum(sum);
        replace_maximum();
    }

  private:
    struct Weight {
        Expr formula;
        Expr tile;
        Expr rescale;
    };

    void inline_temporaries() {
        for (bool has_changed = true; std::exchange(has_changed, false);) {
            AnalysisBudget::check();
            for (const auto& name : inserted(found_.sums(), 0, found_.maximum())) {
                const std::string temporary = found_.temporary_to_inline(name);
                if (temporary.empty()) continue;
                const std::string statement = kernel_.instructions[found_.steps(name).update].statement_id();
                apply_call(kernel_, make_call("assignment_to_subst", {temporary, named("within", "id:" + statement)}, at_));
                has_changed = true;
                break;
            }
        }
    }

    /// With no rules, its own reductions as expressions, and `any_term` for its iname.
    Expr term_of(const ReductionSteps& steps) {
        const Instruction& update = kernel_.instructions[steps.update];
        replaced_reads_.merge(variables_read(update));
        return substitute(inline_rules(unfolded(kernel_, update.values[0], update.domain)),
                          {{steps.loops[0], ir::variable(any_term)}});
    }

    Set terms_of(const ReductionSteps& steps) const {
        return kernel_.instructions[steps.update].domain.renamed(
            [&](const std::string& name) { return name == steps.loops[0] ? any_term : name; });
    }

    Expr in_tile(const Expr& expr, const std::string& inner) const {
        return substitute(expr, {{any_term, ir::integer(length_) * ir::variable(outer_) + ir::variable(inner)}});
    }

    Set in_tile(const Set& terms, const std::string& inner) const {
        return terms.substituted(any_term, Affine::name(outer_) * length_ + Affine::name(inner)) &
               between(0, Affine::name(inner), length_ - 1);
    }

    std::string add_iname(const std::string& part, std::optional<std::int64_t> length) {
        std::string name = kernel_.fresh_name(cat("{}_{}", reduced_, part));
        kernel_.inames[name] = {.origin = reduced_, .length = length, .where = at_};
        return name;
    }

    /// It has the type of `model`, or else that of its values.
    Expr add_cell(const std::string& job, Role role, const std::string& model, const Inames& loops,
                  const Inames& subscripts = {}) {
        const std::string base = cat("{}_{}", peak_, job);
        const std::string name = model.empty() ? kernel_.fresh_name(base) : add_temporary_like(kernel_, model, base, role, at_);
        if (model.empty()) kernel_.variables[name] = {.name = name, .role = role, .where = at_};
        ir::Variable& variable = kernel_.variables.at(name);
        variable.shape.resize(subscripts.size());
        variable.is_array = !subscripts.empty();
        if (role == Role::Accumulator) variable.space = ir::AddressSpace::Private;
        return with_version(ir::element(name, as_variables(subscripts), at_), version_of(loops));
    }

    /// An instruction in the maximum's loops and in `loops`. Those in the tiles' loop run in the order of their making.
    Instruction made(const std::string& id, const Expr& target, const Expr& value, const Inames& loops, const Set& domain) {
        const bool is_in_tiles = contains(loops, outer_);
        Instruction one{.id = id,
                        .targets = {target},
                        .inames = with_more(rows_, loops),
                        .domain = domain.simplified(),
                        .bounds = is_in_tiles ? update_.bounds : start_.bounds,
                        .depends_on = is_in_tiles ? awaited_ : start_.depends_on,
                        .tags = start_.tags,
                        .stamp = (is_in_tiles ? finish_ : start_).stamp,
                        .where = start_.where,
                        .statement = start_.statement_id(),
                        .is_masked = true};
        if (value) one.values = {value};
        for (const auto& loop : loops) {
            append(one.stamp.time, std::vector{ir::variable(loop), ir::integer(loop == outer_ ? ++position_ : 0)});
            one.stamp.inames.push_back(loop);
        }
        ir::check_loop_count(one.inames.size());
        return one;
    }

    static Instruction as_step(Instruction one, Kind kind, ir::Reduction reduction) {
        one.kind = kind;
        one.payload = ir::StepFacts{reduction};
        return one;
    }

    /// Adds an assignment to the tiles' loop, after the last one.
    void assign(const Expr& target, const Expr& value) {
        const bool is_tile = !target->args.empty();
        chain(made(kernel_.fresh_id(target->name), target, value, is_tile ? Inames{outer_, inner_} : Inames{outer_},
                   is_tile ? whole_tiles_ : tiles_));
    }

    void chain(Instruction one) {
        awaited_ = {one.id};
        of_rows_.push_back(std::move(one));
    }

    void tile_maximum() {
        const ReductionSteps steps = found_.steps(found_.maximum());
        start_ = kernel_.instructions[steps.start];
        update_ = kernel_.instructions[steps.update];
        finish_ = kernel_.instructions[steps.finish];
        rows_ = start_.inames;
        reduced_ = steps.loops[0];
        compared_ = term_of(steps);
        terms_ = terms_of(steps);
        for (const auto& name : ir::variables_read({.values = {compared_}}))
            if (found_.is_late(name, steps))
                refuse({}, cat("'{}' changes while the maximum '{}' is being taken", name, peak_));
        outer_ = add_iname("outer", std::nullopt);
        inner_ = add_iname("inner", length_);
        const Set cells = in_tile(terms_, inner_);
        tiles_ = cells.without({inner_});
        whole_tiles_ = tiles_ & between(0, Affine::name(inner_), length_ - 1);
        const Set rows = start_.domain & kernel_.context();
        has_value_ = in_tile(ir::to_expr(terms_.given(rows).simplified()), inner_);

        const Inames tile = with_more(rows_, {outer_});
        so_far_ = add_cell("so_far", Role::Temporary, peak_, rows_);
        score_ = add_cell("score", Role::Derived, found_.maximum(), tile, {inner_});
        before_ = add_cell("before", Role::Temporary, peak_, tile);
        base_ = add_cell("base", Role::Temporary, "", tile);
        const Expr highest = add_cell("in_tile", Role::Accumulator, found_.maximum(), tile);
        starts_.push_back(made(kernel_.fresh_id(so_far_->name + "_init"), so_far_, minus_infinity(), {}, start_.domain));
        awaited_ = with_more(start_.depends_on, inputs_of_expression(make(Op::List, inserted(update_.bounds, 0, compared_))));
        awaited_.push_back(starts_[0].id);
        assign(score_, make(Op::Select, {has_value_, in_tile(compared_, inner_), minus_infinity()}));
        const auto id = [&](std::string_view job) { return kernel_.fresh_id(cat("{}_{}", highest->name, job)); };
        chain(as_step(made(id("init"), highest, nullptr, {outer_}, tiles_), Kind::Start, ir::Reduction::Max));
        chain(as_step(made(id("update"), highest, score_, {outer_, inner_}, whole_tiles_), Kind::Update, ir::Reduction::Max));
        chain(as_step(made(id("finish"), highest, nullptr, {outer_}, tiles_), Kind::Finish, ir::Reduction::Max));
        assign(before_, so_far_);
        assign(so_far_, make(Op::Maximum, {before_, as_type_of(so_far_, highest)}));
        assign(base_, unless_lowest(so_far_, 0, so_far_));
    }

    /// The ids of the instructions before the maximum's end that write what an expression reads.
    Inames inputs_of_expression(const Expr& expr) const {
        const NameSet read = ir::variables_read({.values = {expr}});
        Inames ids;
        for (const auto& one : kernel_.instructions) {
            if (one.id == finish_.id) break;
            if (any_of(read, [&](const std::string& name) { return one.writes(name); })) ids.push_back(one.id);
        }
        return ids;
    }

    const Weight& weight_for(const Expr& formula, const TermFacts& facts) {
        for (const auto& known : weights_)
            if (same_unfolded(kernel_, known.formula, formula)) return known;
        const Inames tile = with_more(rows_, {outer_});
        const Weight& weight = weights_.emplace_back(Weight{formula, add_cell("weight", Role::Derived, "", tile, {inner_}),
                                                            add_cell("rescale", Role::Temporary, "", tile)});
        const Expr rescale = reweighted(formula, facts, as_type_of(score_, before_), base_);
        append(awaited_, inputs_of_expression(rescale));
        assign(weight.rescale, unless_lowest(before_, 1, rescale));
        const Expr value = reweighted(formula, facts, score_, base_);
        assign(weight.tile, vanishes_at_lowest(formula, facts) ? value : make(Op::Select, {has_value_, value, ir::integer(0)}));
        kernel_.variables.at(weight.tile->name).edit_temporary().is_padded = true;
        return weight;
    }

    /// Reads the tiles wherever a term has the weight or the compared value.
    Expr from_tiles(const Expr& part, const Weight& weight, const std::string& inner) const {
        if (same_unfolded(kernel_, part, weight.formula))
            return in_place_of(part, with_args(weight.tile, {ir::variable(inner)}));
        if (has_node(part, Op::Reduce) && same_unfolded(kernel_, part, compared_))
            return in_place_of(part, with_args(score_, {ir::variable(inner)}));
        return with_args(part, mapped(part->args, [&](const Expr& arg) { return from_tiles(arg, weight, inner); }));
    }

    /// The loops inside the maximum's in which a sum has a value of its own.
    Inames columns_of(const ReductionSteps& steps, const Expr& term, const Expr& weight) const {
        const Instruction& start = kernel_.instructions[steps.start];
        Inames columns(start.inames.begin() + static_cast<std::ptrdiff_t>(rows_.size()), start.inames.end());
        if (!found_.varies(term, steps, columns)) return {};
        if (found_.varies(weight, steps, columns) || !is_inside(found_.anchor(steps.finish), columns) ||
            contains(columns, reduced_) || start.bounds.size() != start_.bounds.size())
            Refusal({}, cat("this sum has a weight or a loop of its own for each {}", join(columns)))
                .note(start.where, "this is the sum")
                .help("leave it out with 'within'")
                .raise();
        return columns;
    }

    void check_same_terms(const ReductionSteps& steps) const {
        const Instruction& update = kernel_.instructions[steps.update];
        const Set wanted = terms_ & kernel_.instructions[steps.start].domain & kernel_.context();
        const Set own = terms_of(steps) & kernel_.context();
        if (!own.implies(wanted) || !wanted.implies(own) ||
            !all_of(update.bounds, [&](const Expr& bound) { return update_.has_bound(bound->name); }))
            Refusal({}, cat("this sum does not run over the same values as the maximum '{}'", peak_))
                .note(update.where, "this is the sum")
                .help("give both the same domain, or leave the sum out with 'within'")
                .raise();
    }

    void tile_sum(const std::string& name) {
        const ReductionSteps steps = found_.steps(name);
        check_same_terms(steps);
        const TermFacts facts{
            .is_peak = [&](const Expr& part) { return found_.is_peak(part); },
            .is_compared = [&](const Expr& part) { return same_unfolded(kernel_, part, compared_); },
            .is_late =
                [&](const Expr& part) {
                    return any_of(ir::variables_read({.values = {part}}), [&](const std::string& read) {
                        return kernel_.variable(read).role == Role::Accumulator || found_.is_late(read, steps);
                    });
                },
            .varies = [&](const Expr& part) { return found_.varies(part, steps, inserted(steps.loops, 0, any_term)); }};
        const Expr whole = term_of(steps);
        const WeightedTerm term = as_weighted_term(whole, facts);
        const Inames columns = columns_of(steps, whole, term.weight);
        const Weight weight = weight_for(term.weight, facts);

        const Instruction start = kernel_.instructions[steps.start];
        const Instruction update = kernel_.instructions[steps.update];
        const Inames loops = with_more(rows_, columns);
        const Set sums = start.domain.onto([&](const std::string& one) { return contains(loops, one) || kernel_.is_parameter(one) || start_.has_bound(one); });
        const Expr sum = with_version(start.targets[0], version_of(loops));
        rewrite_all_cells(kernel_, name, [&](const Expr& cell) { return with_version(cell, sum->version); });
        if (!columns.empty() && term_.empty()) term_ = add_iname("term", length_);
        const std::string& inner = columns.empty() ? inner_ : term_;
        const Set cells = in_tile(terms_, inner) & sums;
        const auto step = [&](const std::string& id, Kind kind, ir::Reduction reduction, const Expr& value,
                              const Inames& own, const Set& domain) {
            Instruction one = as_step(made(id, sum, value, own, domain), kind, reduction);
            one.statement = start.statement_id(), one.tags = start.tags, one.where = start.where;
            return one;
        };
        const auto turn = [&](std::int64_t phase) { return std::vector{ir::integer(0), ir::variable(outer_), ir::integer(phase)}; };

        Instruction begin = step(start.id, Kind::Start, ir::Reduction::Sum, nullptr, columns, sums);
        Instruction rescale = step(kernel_.fresh_id(name + "_rescale"), Kind::Update, ir::Reduction::Product, weight.rescale,
                                   inserted(columns, 0, outer_), cells.without({inner}));
        rescale.turn = turn(0);
        rescale.depends_on.push_back(begin.id);
        // Any other factor may not be there outside the domain.
        const bool is_plain = columns.empty() && term.early == term.weight;
        Instruction add = step(update.id, Kind::Update, ir::Reduction::Sum, in_tile(from_tiles(term.early, weight, inner), inner),
                               with_more(inserted(columns, 0, outer_), {inner}), is_plain ? whole_tiles_ & sums : cells);
        add.is_masked = is_plain;
        add.turn = turn(1);
        add.depends_on = inserted(inputs_of_expression(term.early), 0, rescale.id);
        end_sum(steps, term, loops, sums);
        for (const auto& id : {start.id, update.id}) remove_instruction(kernel_, id);
        columns_.merge(to_name_set(columns));
        starts_.push_back(std::move(begin));
        append(columns.empty() ? of_rows_ : of_columns_, std::vector{std::move(rescale), std::move(add)});
    }

    /// The late factors come last. With them comes the NaN that the definition has if no value was above -inf.
    void end_sum(const ReductionSteps& steps, const WeightedTerm& term, const Inames& loops, const Set& sums) {
        ir::Stamp stamp = found_.anchor(steps.finish).stamp;
        stamp.time.resize(2 * loops.size() + 1);
        stamp.inames.resize(loops.size());
        Instruction& finish = kernel_.instructions[steps.finish];
        finish.inames = loops;
        finish.domain = sums;
        finish.stamp = stamp;
        finish.bounds = start_.bounds;
        Instruction last = as_step(finish, Kind::Update, ir::Reduction::Product);
        last.id = kernel_.fresh_id(finish.targets[0]->name + "_end");
        last.values = {term.late(make(Op::Add, {make(Op::Subtract, {so_far_, so_far_}), ir::integer(1)}))};
        last.domain = (sums & terms_.without({any_term})).simplified();
        last.bounds = update_.bounds;
        last.turn = {ir::integer(1)};
        last.depends_on = {found_.assignment().id};
        const NameSet read = variables_read(last);
        for (std::size_t i = 0; i < steps.finish; ++i)
            if (any_of(read, [&](const std::string& name) { return name != last.targets[0]->name && kernel_.instructions[i].writes(name); }))
                last.depends_on.push_back(kernel_.instructions[i].id);
        finish.depends_on = {last.id};
        kernel_.instructions.insert(kernel_.instructions.begin() + static_cast<std::ptrdiff_t>(steps.finish), std::move(last));
    }

    void replace_maximum() {
        std::vector<Instruction> added = starts_;
        append(added, of_rows_);
        append(added, of_columns_);
        const Inames ids = mapped(added, &Instruction::id);
        auto& all = kernel_.instructions;
        const auto finish = std::ranges::find(all, finish_.id, &Instruction::id);
        // The loops of the columns are opened once more, and what else they hold stays after the tiles.
        for (auto later = finish + 1; later != all.end(); ++later)
            if (later->writes(peak_) || any_of(later->inames, [&](const auto& iname) { return columns_.contains(iname); }))
                append(later->depends_on, ids);
        all.insert(finish, added.begin(), added.end());
        for (auto& one : all)
            if (one.writes(peak_)) one.values = {so_far_};
        for (std::size_t i = all.size(); i-- > 0;)
            if (contains(ids, all[i].id)) fold_reductions(kernel_, i);
        replaced_reads_.insert(found_.maximum());
        remove_unread_reductions(kernel_, replaced_reads_);
        sort_instructions(kernel_);
    }

    ir::Kernel& kernel_;
    std::string peak_;
    std::int64_t length_;
    Location at_;
    OnlineSums found_;

    // The maximum as it was written.
    Instruction start_, update_, finish_;
    Inames rows_;  ///< The loops around it.
    std::string reduced_;
    Expr compared_;
    Set terms_;

    std::string outer_, inner_;
    std::string term_;  ///< As `inner_`, for the sums that have columns.
    Set tiles_, whole_tiles_;
    Expr has_value_;  ///< Whether the domain has the cell of a tile.
    Expr so_far_, score_, before_, base_;
    std::vector<Weight> weights_;
    NameSet columns_;

    // What takes its place: first what is before the tiles' loop, and last the sums with columns.
    std::vector<Instruction> starts_, of_rows_, of_columns_;
    Inames awaited_;
    std::int64_t position_ = 0;
    NameSet replaced_reads_;
};

void make_online(ir::Kernel& kernel, const Call& call) {
    constexpr std::int64_t longest = 1 << 30;
    require_variable(kernel, call.text("peak"));
    if (const std::int64_t tile = call.integer("tile"); tile < 1 || tile > longest)
        refuse({}, cat("a tile has from 1 to 2**30 values, not {}", tile));
    OnlineFusion(kernel, call).run();
}

const Declaration declared_make_online(
    "make_online(peak: text, tile: integer, *, within: text = None)", make_online,
    "Takes a maximum and the sums of its exponentials in one pass, a tile at a time, and rescales the sums as it grows.");

}  // namespace
}  // namespace polyc::transforms
