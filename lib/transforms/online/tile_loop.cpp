#include "transforms/online/tile_loop.h"

#include <limits>

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "transforms/staging/unfolding.h"

namespace polyc::transforms {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

Expr real(double value) {
    return ir::make({.op = Op::Float, .real = value});
}

Expr unless_lowest(const Expr& tested, double otherwise, const Expr& value) {
    return make(Op::Select, {make(Op::Equal, {tested, real(minus_infinity)}), real(otherwise), value});
}

Expr as_type_of(const Expr& cell, const Expr& value) {
    return ir::make({.op = Op::Cast, .name = cell->name, .args = {value}});
}

Inames with_more(Inames loops, const Inames& more) {
    append(loops, more);
    return loops;
}

Instruction as_step(Instruction one, Instruction::Kind kind, ir::Reduction reduction) {
    one.kind = kind;
    one.payload = ir::StepFacts{reduction};
    return one;
}

}  // namespace

TileLoop::TileLoop(ir::Kernel& kernel, OnlineMaximum maximum, std::int64_t tile, std::int64_t span, Location at)
    : kernel_(kernel),
      maximum_(std::move(maximum)),
      tile_length_(tile),
      span_length_(span),
      at_(std::move(at)),
      rows_(maximum_.start.inames),
      row_domain_(maximum_.start.domain) {
    if (span > 0) {
        span_ = rows_.emplace_back(add_iname("span", std::nullopt));
        row_domain_ = spans(span_);
    }
    outer_ = add_iname("outer", span > 0 ? std::optional(span / tile) : std::nullopt);
    inner_ = add_iname("inner", tile);
    tiles_ = cells(inner_).without({inner_});
    whole_tiles_ = tiles_ & between(0, Affine::name(inner_), tile - 1);
    // It must also hold for the rows that have no value in a tile, since those may come to run it.
    const Set known = whole_tiles_.onto(NameSet{span_, outer_, inner_}) & maximum_.start.domain & kernel.context();
    has_value_ = ir::to_expr(cells(inner_).given(known).simplified());
    take_maximum();
}

std::string TileLoop::add_iname(const std::string& part, std::optional<std::int64_t> length) {
    std::string name = kernel_.fresh_name(cat("{}_{}", maximum_.iname, part));
    kernel_.inames[name] = {.origin = maximum_.iname, .length = length, .where = at_};
    return name;
}

/// It has the type of `model`, or else that of its values.
Expr TileLoop::add_cell(const std::string& name, Role role, const std::string& model, const Inames& loops,
                        const Inames& subscripts) {
    const std::string own =
        model.empty() ? kernel_.fresh_name(name) : add_temporary_like(kernel_, model, name, role, at_);
    if (model.empty()) kernel_.variables[own] = {.name = own, .role = role, .where = at_};
    ir::Variable& variable = kernel_.variables.at(own);
    variable.shape.resize(subscripts.size());
    variable.is_array = !subscripts.empty();
    if (role == Role::Accumulator) variable.space = ir::AddressSpace::Private;
    return with_version(ir::element(own, as_variables(subscripts), at_), version_of(loops));
}

Affine TileLoop::position_in_row(const std::string& inner) const {
    const Affine within = Affine::name(outer_) * tile_length_ + Affine::name(inner);
    return span_.empty() ? within : Affine::name(span_) * span_length_ + within;
}

Expr TileLoop::in_tile(const Expr& expr, const std::string& inner) const {
    return substitute(expr, {{any_term, ir::to_expr(position_in_row(inner))}});
}

Set TileLoop::cells(const std::string& inner) const {
    const Set all = maximum_.terms.substituted(any_term, position_in_row(inner)) &
                    between(0, Affine::name(inner), tile_length_ - 1);
    return span_.empty() ? all : all & between(0, Affine::name(outer_), span_length_ / tile_length_ - 1);
}

Set TileLoop::spans(const std::string& iname) const {
    const Affine within = Affine::name(any_term) - Affine::name(iname) * span_length_;
    return (maximum_.terms & between(0, within, span_length_ - 1)).without({any_term}).simplified();
}

/// An instruction in the loops of the rows and in `loops`. Those of one phase run in the order of their making.
Instruction TileLoop::made(Phase phase, const std::string& id, const Expr& target, const Expr& value,
                           const Inames& loops, const Set& domain) {
    const Instruction& start = maximum_.start;
    const bool has_spans = !span_.empty();
    Instruction one{.id = id,
                    .targets = {target},
                    .inames = with_more(rows_, loops),
                    .domain = domain.simplified(),
                    .bounds = phase == Phase::Tiles || has_spans ? maximum_.update.bounds : start.bounds,
                    .tags = start.tags,
                    .stamp = (phase == Phase::Tiles && !has_spans ? maximum_.finish : start).stamp,
                    .where = start.where,
                    .statement = start.statement_id() + (has_spans ? "_spans" : "")};
    if (value) one.values = {value};
    if (phase != Phase::After) one.idle_value = 0;
    const auto enter = [&](const std::string& loop, std::int64_t position) {
        append(one.stamp.time, std::vector{ir::variable(loop), ir::integer(position)});
        one.stamp.inames.push_back(loop);
    };
    if (has_spans) enter(span_, static_cast<std::int64_t>(phase));
    for (const auto& loop : loops) enter(loop, loop == outer_ ? ++position_ : 0);
    ir::check_loop_count(one.inames.size());

    // Spans wait for nothing else, so that they can have a launch of their own.
    if (!has_spans) one.depends_on = start.depends_on;
    const NameSet read = ir::variables_read({.values = one.values, .bounds = one.bounds});
    for (const auto& earlier : kernel_.instructions) {
        if (earlier.id == start.id) break;
        if (earlier.kind == Instruction::Kind::GlobalBarrier ||
            any_of(read, [&](const std::string& name) { return earlier.writes(name); }))
            add_once(one.depends_on, earlier.id);
    }
    return one;
}

void TileLoop::chain(Instruction one) {
    one.depends_on.push_back((of_rows_.empty() ? starts_ : of_rows_).back().id);
    of_rows_.push_back(std::move(one));
}

void TileLoop::assign(const Expr& target, const Expr& value, double idle_value) {
    const bool is_tile = !target->args.empty();
    chain(made(Phase::Tiles, kernel_.fresh_id(target->name), target, value,
               is_tile ? Inames{outer_, inner_} : Inames{outer_}, is_tile ? whole_tiles_ : tiles_));
    of_rows_.back().idle_value = idle_value;
}

void TileLoop::take_maximum() {
    const std::string& peak = maximum_.variable;
    const std::string& accumulator = maximum_.start.targets[0]->name;
    const Inames tile = with_more(rows_, {outer_});
    so_far_ = add_cell(peak + "_so_far", Role::Temporary, peak, rows_);
    score_ = add_cell(peak + "_score", Role::Derived, accumulator, tile, {inner_});
    before_ = add_cell(peak + "_before", Role::Temporary, peak, tile);
    base_ = add_cell(peak + "_base", Role::Temporary, "", tile);
    const Expr highest = add_cell(peak + "_in_tile", Role::Accumulator, accumulator, tile);

    starts_ = {
        made(Phase::Before, kernel_.fresh_id(so_far_->name + "_init"), so_far_, real(minus_infinity), {}, row_domain_)};
    assign(score_, in_tile(maximum_.compared, inner_), minus_infinity);
    of_rows_[0].domain = cells(inner_);  // It gets its mask last.
    const auto step = [&](Instruction::Kind kind, std::string_view job, const Expr& value) {
        chain(as_step(made(Phase::Tiles, kernel_.fresh_id(cat("{}_{}", highest->name, job)), highest, value,
                           value ? Inames{outer_, inner_} : Inames{outer_}, value ? whole_tiles_ : tiles_),
                      kind, ir::Reduction::Max));
    };
    step(Instruction::Kind::Start, "init", nullptr);
    step(Instruction::Kind::Update, "update", score_);
    step(Instruction::Kind::Finish, "finish", nullptr);
    assign(before_, so_far_);
    assign(so_far_, make(Op::Maximum, {before_, as_type_of(so_far_, highest)}));
    assign(base_, unless_lowest(so_far_, 0, so_far_));
}

const TileLoop::Weight& TileLoop::weight_for(const Expr& formula, const TermFacts& facts) {
    for (const auto& known : weights_)
        if (same_unfolded(kernel_, known.formula, formula)) return known;
    const Inames tile = with_more(rows_, {outer_});
    const Weight& weight = weights_.emplace_back(
        Weight{formula, add_cell(maximum_.variable + "_weight", Role::Derived, "", tile, {inner_}),
               add_cell(maximum_.variable + "_rescale", Role::Temporary, "", tile)});
    assign(weight.rescale, unless_lowest(before_, 1, reweighted(formula, facts, as_type_of(score_, before_), base_)),
           1);
    const Expr value = reweighted(formula, facts, score_, base_);
    assign(weight.tile,
           vanishes_at_lowest(formula, facts) ? value : make(Op::Select, {has_value_, value, ir::integer(0)}));
    kernel_.variables.at(weight.tile->name).edit_temporary().is_padded = true;
    return weight;
}

/// Reads the tiles wherever a term has the weight, or repeats the reductions of the compared value.
Expr TileLoop::from_tiles(const Expr& part, const Weight& weight, const std::string& inner) const {
    if (same_unfolded(kernel_, part, weight.formula))
        return in_place_of(part, with_args(weight.tile, {ir::variable(inner)}));
    if (has_node(part, Op::Reduce) && same_unfolded(kernel_, part, maximum_.compared))
        return in_place_of(part, with_args(score_, {ir::variable(inner)}));
    return with_args(part, mapped(part->args, [&](const Expr& arg) { return from_tiles(arg, weight, inner); }));
}

/// A sum with columns keeps a statement of its own, so that it can have other threads than the maximum.
std::string TileLoop::statement_of(const OnlineSum& sum) const {
    const std::string& own = (sum.columns.empty() ? maximum_.start : sum.start).statement_id();
    return span_.empty() ? own : own + "_spans";
}

Expr TileLoop::add_sum(const OnlineSum& sum, const TermFacts& facts) {
    const Weight weight = weight_for(sum.term.weight, facts);
    const Inames& columns = sum.columns;
    const std::string& name = sum.start.targets[0]->name;
    const Inames loops = with_more(rows_, columns);
    Expr accumulator = span_.empty() ? with_version(sum.start.targets[0], version_of(loops))
                                     : add_cell(name + "_in_span", Role::Accumulator, name, loops);
    if (!columns.empty() && term_.empty()) term_ = add_iname("term", tile_length_);
    const std::string& inner = columns.empty() ? inner_ : term_;
    const auto step = [&](Phase phase, const std::string& job, ir::Reduction reduction, const Expr& value,
                          const Inames& own, const Set& domain) {
        Instruction one = as_step(
            made(phase, kernel_.fresh_id(accumulator->name + job), accumulator, value, own, domain & sum.domain),
            value ? Instruction::Kind::Update : Instruction::Kind::Start, reduction);
        one.where = sum.start.where;
        one.statement = statement_of(sum), one.tags = sum.start.tags;
        if (value) one.turn = {ir::integer(0), ir::variable(outer_), ir::integer(position_)};
        return one;
    };
    starts_.push_back(step(Phase::Before, "_init", ir::Reduction::Sum, nullptr, columns, row_domain_));
    const Inames in_tiles = inserted(columns, 0, outer_);
    Instruction rescale = step(Phase::Tiles, "_rescale", ir::Reduction::Product, weight.rescale, in_tiles, tiles_);
    append(rescale.depends_on, std::vector{starts_.back().id, of_rows_.back().id});
    // Any other factor may not be there outside the domain.
    const bool is_plain = columns.empty() && sum.term.early == sum.term.weight;
    Instruction add =
        step(Phase::Tiles, "_update", ir::Reduction::Sum, in_tile(from_tiles(sum.term.early, weight, inner), inner),
             with_more(in_tiles, {inner}), is_plain ? whole_tiles_ : cells(inner));
    if (!is_plain) add.idle_value.reset();
    add.depends_on.push_back(rescale.id);
    append(columns.empty() ? of_rows_ : of_columns_, std::vector{std::move(rescale), std::move(add)});
    return accumulator;
}

Expr TileLoop::store(const Expr& cell, const Inames& columns, const Set& domain, const std::string& after) {
    const Expr stored = add_cell(cell->name + "_kept", Role::Derived, cell->name, {}, with_more(rows_, columns));
    kernel_.variables.at(stored->name).space = ir::AddressSpace::Global;
    ends_.push_back(made(Phase::After, kernel_.fresh_id(stored->name), stored, cell, columns, domain));
    ends_.back().depends_on.push_back(after);
    return substitute(stored, {{span_, ir::variable(any_term)}});
}

Expr TileLoop::store_maximum() {
    return store(so_far_, {}, row_domain_, of_rows_.back().id);
}

Expr TileLoop::store_sum(const OnlineSum& sum, const Expr& accumulator) {
    const Set domain = row_domain_ & sum.domain;
    const std::string id = kernel_.fresh_id(accumulator->name + "_finish");
    ends_.push_back(as_step(made(Phase::After, id, accumulator, nullptr, sum.columns, domain),
                            Instruction::Kind::Finish, ir::Reduction::Sum));
    ends_.back().depends_on.push_back((sum.columns.empty() ? of_rows_ : of_columns_).back().id);
    Expr stored = store(accumulator, sum.columns, domain, id);
    for (auto one = ends_.end() - 2; one != ends_.end(); ++one) one->statement = statement_of(sum);
    return stored;
}

/// A bound stays in its thread, so the spans' launch needs its own.
void TileLoop::copy_bounds(std::vector<Instruction>& instructions) {
    for (const auto& bound : maximum_.update.bounds) {
        const auto writers =
            filtered(kernel_.instructions, [&](const Instruction& one) { return one.writes(bound->name); });
        const NameSet written = kernel_.written_variables();
        if (writers.size() != 1 ||
            any_of(variables_read(writers[0]), [&](const auto& name) { return written.contains(name); }))
            refuse({}, cat("with spans, '{}' must be assigned once, and from inputs alone", bound->name));
        const std::string name = add_temporary_like(kernel_, bound->name, bound->name, Role::Temporary, at_);
        Instruction& copy = *instructions.insert(instructions.begin(), writers[0]);
        copy.id = kernel_.fresh_id(name);
        copy.statement = starts_[0].statement;
        const std::string id = copy.id;
        for (auto& one : instructions) {
            one.rewrite_nodes([&](const Expr& node) {
                const bool is_bound =
                    (node->op == Op::Variable || node->op == Op::Element) && node->name == bound->name;
                return is_bound ? with(node, &ir::Node::name, name) : node;
            });
            one.domain = one.domain.renamed([&](const std::string& old) { return old == bound->name ? name : old; });
            std::ranges::replace(one.depends_on, writers[0].id, id);
        }
    }
}

std::vector<std::string> TileLoop::insert() {
    std::vector<Instruction> added = starts_;
    for (const auto* more : {&of_rows_, &of_columns_, &ends_}) append(added, *more);
    auto& all = kernel_.instructions;
    const auto first = std::ranges::find(all, maximum_.start.id, &Instruction::id) - all.begin();
    const auto others = std::ssize(all) - first;
    all.insert(all.begin() + first, added.begin(), added.end());
    for (std::size_t i = added.size(); i-- > 0;) fold_reductions(kernel_, first + i);
    added.assign(all.begin() + first, all.end() - others);
    all.erase(all.begin() + first, all.end() - others);

    // Only now, so that the reductions in a score are not even started outside the domain.
    Instruction& score = *std::ranges::find(added, of_rows_[0].id, &Instruction::id);
    score.values = {make(Op::Select, {has_value_, score.values[0], real(minus_infinity)})};
    score.domain = whole_tiles_;
    if (!span_.empty()) copy_bounds(added);
    all.insert(all.begin() + first, added.begin(), added.end());
    return mapped(added, &Instruction::id);
}

}  // namespace polyc::transforms
