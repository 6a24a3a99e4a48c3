#include "domain/set.h"

#include <isl/aff.h>
#include <isl/constraint.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include "domain/memo.h"
#include "domain/ownership.h"
#include "support/integers.h"
#include "support/text.h"

namespace polyc {
namespace {

using Question = Memo::Question;

using OwnedSet = std::unique_ptr<isl_set, Freer<isl_set_free>>;
using OwnedAffine = std::unique_ptr<isl_aff, Freer<isl_aff_free>>;
using OwnedConstraint = std::unique_ptr<isl_constraint, Freer<isl_constraint_free>>;
using OwnedConstraints = std::unique_ptr<isl_constraint_list, Freer<isl_constraint_list_free>>;

std::int64_t take_integer(const IslQuery& query, isl_val* value) {
    const auto integer = to_integer(OwnedValue(query.checked(value)));
    if (!integer) refuse_overflow();
    return *integer;
}

/// Takes an expression whose coefficients are integers.
Affine take_affine(const IslQuery& query, isl_aff* taken) {
    const OwnedAffine aff(query.checked(taken));
    Affine result = Affine::number(take_integer(query, isl_aff_get_constant_val(aff.get())));
    for (int i = 0; i < isl_aff_dim(aff.get(), isl_dim_param); ++i)
        if (const auto coefficient = take_integer(query, isl_aff_get_coefficient_val(aff.get(), isl_dim_param, i)))
            result.terms[isl_aff_get_dim_name(aff.get(), isl_dim_param, i)] = coefficient;
    for (int i = 0; i < isl_aff_dim(aff.get(), isl_dim_div); ++i) {
        const auto coefficient = take_integer(query, isl_aff_get_coefficient_val(aff.get(), isl_dim_div, i));
        if (coefficient == 0) continue;
        OwnedAffine quotient(query.checked(isl_aff_get_div(aff.get(), i)));
        const auto denominator = take_integer(query, isl_aff_get_denominator_val(quotient.get()));
        isl_aff* numerator = isl_aff_scale_val(quotient.release(), isl_val_int_from_si(query.context(), denominator));
        result = result + take_affine(query, numerator).floor_divided(denominator) * coefficient;
    }
    return result;
}

/// Different values get different texts.
void spell(const Affine& value, std::string& text) {
    for (const auto& [name, coefficient] : value.terms)
        text.append(std::to_string(coefficient)).append("*").append(name) += '\n';
    for (const auto& floor : value.floors) {
        text.append(std::to_string(floor.coefficient)).append("/").append(std::to_string(floor.denominator)) += '(';
        spell(*floor.numerator, text);
        text += ')';
    }
    text += std::to_string(value.constant);
}

/// In the current context. No query may be open.
SharedSet in_isl(const SharedFormula& formula) {
    return Formula::local(formula)->in_isl();
}

/// `work(query, set)` unless the answer is known, which `detail` may tell apart. `work` may use no other set.
template <class Work>
auto recall(Question question, const SharedFormula& set, const Work& work, std::string detail = {}) {
    return Memo::recall({question, set, nullptr, std::move(detail)}, [&] {
        const SharedSet own = in_isl(set);
        return work(IslQuery(), own.get());
    });
}

/// The same for a question about two sets.
template <class Work>
auto recall_of_both(Question question, const SharedFormula& first, const SharedFormula& second, const Work& work) {
    return Memo::recall({question, first, second}, [&] {
        const SharedSet a = in_isl(first);
        const SharedSet b = in_isl(second);
        return work(IslQuery(), a.get(), b.get());
    });
}

/// With the parameter `name` as its one dimension. Null if it has no such parameter.
OwnedSet over_name(const IslQuery& query, isl_set* set, const std::string& name) {
    const int position = isl_set_find_dim_by_name(set, isl_dim_param, name.c_str());
    if (position < 0) return nullptr;
    return OwnedSet(query.checked(isl_set_move_dims(isl_set_copy(set), isl_dim_set, 0, isl_dim_param, position, 1)));
}

/// The lowest value of `name` in terms of the other names, case by case. There are none unless it is bounded.
std::vector<Affine> lowest_values(const SharedSet& set, const std::string& name) {
    const IslQuery query;
    const OwnedSet moved = over_name(query, set.get(), name);
    if (!moved || !query.checked(isl_set_is_bounded(moved.get()))) return {};
    std::vector<OwnedAffine> cases;
    const auto collect = [](isl_set* where, isl_aff* value, void* list) {
        isl_set_free(where);
        static_cast<std::vector<OwnedAffine>*>(list)->emplace_back(isl_aff_floor(value));
        return isl_stat_ok;
    };
    const std::unique_ptr<isl_pw_multi_aff, Freer<isl_pw_multi_aff_free>> first(
        query.checked(isl_set_lexmin_pw_multi_aff(isl_set_copy(moved.get()))));
    const std::unique_ptr<isl_pw_aff, Freer<isl_pw_aff_free>> lowest(
        query.checked(isl_pw_multi_aff_get_at(first.get(), 0)));
    isl_pw_aff_foreach_piece(lowest.get(), collect, static_cast<void*>(&cases));
    return mapped(cases, [&](auto& item) { return take_affine(query, item.release()); });
}

Interval ends_in_isl(const SharedSet& graph, const std::string& name) {
    const IslQuery query;
    const OwnedSet moved = over_name(query, graph.get(), name);
    if (!moved) return {0, 0};
    std::optional<Interval> result;
    // Piece by piece, because isl 0.25 can mistake the optimum of a union that has an empty piece.
    for_each_piece(query, moved.get(), [&](const OwnedPiece& piece) {
        if (query.checked(isl_basic_set_is_empty(piece.get()))) return;
        const auto whole = [&] { return isl_set_from_basic_set(isl_basic_set_copy(piece.get())); };
        const Interval part{to_integer(OwnedValue(query.checked(isl_set_dim_min_val(whole(), 0)))),
                            to_integer(OwnedValue(query.checked(isl_set_dim_max_val(whole(), 0))))};
        result = result ? result->joined(part) : part;
    });
    return result.value_or(Interval{0, 0});
}

bool is_universe(isl_set* set) {
    return isl_set_plain_is_universe(set) == isl_bool_true;
}

}  // namespace

std::optional<std::int64_t> Interval::length() const {
    if (!low || !high) return std::nullopt;
    return checked_add(checked_subtract(*high, *low), 1);
}

Interval Interval::joined(const Interval& other) const {
    Interval result;
    if (low && other.low) result.low = std::min(*low, *other.low);
    if (high && other.high) result.high = std::max(*high, *other.high);
    return result;
}

Set::Set(isl_set* owned) : formula_(std::make_shared<Formula>(share(owned))) {}

Set::Set() = default;

Set::Set(const Conjunction& constraints) {
    std::string spelling;
    for (const auto& constraint : constraints) {
        spell(constraint.value, spelling);
        spelling += constraint.is_equality ? '=' : '>';
    }
    formula_ = Memo::recall({Question::Build, nullptr, nullptr, std::move(spelling)},
                            [&]() -> SharedFormula { return std::make_shared<Formula>(to_polyhedron(constraints)); });
}

Set Set::empty() {
    static const auto* const never = new Set(Conjunction{{Affine::number(-1)}});
    return *never;
}

Set Set::operator&(const Set& other) const {
    if (formula_ == other.formula_ || !other.formula_) return *this;
    if (!formula_) return other;
    return Set(Formula::joined(Formula::Operator::And, formula_, other.formula_));
}

Set Set::operator|(const Set& other) const {
    const Set never = empty();
    if (formula_ == other.formula_ || other.formula_ == never.formula_) return *this;
    if (formula_ == never.formula_) return other;
    return Set(Formula::joined(Formula::Operator::Or, formula_, other.formula_));
}

Set Set::operator-(const Set& other) const {
    return recall_of_both(Question::Minus, formula_, other.formula_, [](const IslQuery& query, isl_set* a, isl_set* b) {
        return Set(query.checked(isl_set_subtract(isl_set_copy(a), isl_set_copy(b))));
    });
}

bool Set::is_empty() const {
    return Memo::recall({Question::IsEmpty, formula_}, [&] {
        if (const auto answer = Formula::local(formula_)->is_empty()) return *answer;
        const SharedSet set = in_isl(formula_);
        const IslQuery query;
        return query.checked(isl_set_is_empty(set.get()));
    });
}

bool Set::implies(const Set& other) const {
    if (formula_ == other.formula_) return true;
    return Memo::recall({Question::Implies, formula_, other.formula_}, [&] {
        if (const auto answer = Formula::local(formula_)->implies(*Formula::local(other.formula_))) return *answer;
        const SharedSet a = in_isl(formula_);
        const SharedSet b = in_isl(other.formula_);
        const IslQuery query;
        return query.checked(isl_set_is_subset(a.get(), b.get()));
    });
}

bool Set::is_plainly_true() const {
    if (!formula_) return true;
    const SharedSet set = in_isl(formula_);
    const std::lock_guard lock(IslContext::current()->mutex);
    return is_universe(set.get());
}

bool Set::is_plainly_same(const Set& other) const {
    if (formula_ == other.formula_) return true;
    return recall_of_both(
        Question::IsSame, formula_, other.formula_,
        [](const IslQuery& query, isl_set* a, isl_set* b) { return query.checked(isl_set_plain_is_equal(a, b)); });
}

std::vector<std::string> Set::names() const {
    return recall(Question::Names, formula_, [](const IslQuery& query, isl_set* set) {
        std::vector<std::string> names;
        for (int i = 0; i < isl_set_dim(set, isl_dim_param); ++i)
            if (query.checked(isl_set_involves_dims(set, isl_dim_param, i, 1)))
                names.emplace_back(isl_set_get_dim_name(set, isl_dim_param, i));
        return names;
    });
}

bool Set::involves(const std::string& name) const {
    return contains(names(), name);
}

Set Set::onto(const std::function<bool(const std::string&)>& keep) const {
    const std::vector<std::string> all = recall(
        Question::Dimensions, formula_, [](const IslQuery& /*query*/, isl_set* set) { return parameters_of(set); });
    std::string fates;
    for (const auto& name : all) fates += keep(name) ? '+' : '-';
    if (!contains(fates, '-')) return *this;
    const auto work = [&](const IslQuery& query, isl_set* whole) {
        isl_set* set = isl_set_copy(whole);
        for (std::size_t i = all.size(); i-- > 0;)
            if (fates[i] == '-') set = isl_set_project_out(set, isl_dim_param, i, 1);
        return Set(query.checked(set));
    };
    return recall(Question::Onto, formula_, work, fates);
}

Set Set::onto(const NameSet& kept) const {
    return onto([&](const std::string& name) { return kept.contains(name); });
}

Set Set::without(const NameSet& dropped) const {
    return onto([&](const std::string& name) { return !dropped.contains(name); });
}

Set Set::renamed(const std::function<std::string(const std::string&)>& new_name) const {
    const std::vector<std::string> old_names = names();
    const std::vector<std::string> new_names = mapped(old_names, new_name);
    const auto work = [&](const IslQuery& query, isl_set* old) {
        // A name that is no longer constrained could collide with a new one.
        const OwnedSet used(query.checked(isl_set_drop_unused_params(isl_set_copy(old))));
        isl_set* set = isl_set_copy(used.get());
        for (std::size_t i = 0; i < old_names.size(); ++i)
            if (const int position = isl_set_find_dim_by_name(used.get(), isl_dim_param, old_names[i].c_str());
                position >= 0)
                set = isl_set_set_dim_id(set, isl_dim_param, position,
                                         isl_id_alloc(query.context(), new_names[i].c_str(), nullptr));
        return Set(query.checked(set));
    };
    return recall(Question::Renamed, formula_, work, join(new_names, "\n"));
}

Set Set::substituted(const std::string& name, const Affine& value) const {
    if (!involves(name)) return *this;
    return (*this & Set{equal(Affine::name(name), value)}).without({name});
}

Set Set::simplified() const {
    return recall(Question::Simplified, formula_, [](const IslQuery& query, isl_set* set) {
        return Set(query.checked(isl_set_remove_redundancies(isl_set_coalesce(isl_set_copy(set)))));
    });
}

Set Set::given(const Set& context) const {
    if (!formula_ || context.implies(*this)) return {};
    return recall_of_both(
        Question::Given, formula_, context.formula_, [](const IslQuery& query, isl_set* set, isl_set* known) {
            return Set(query.checked(
                isl_set_coalesce(isl_set_gist(isl_set_compute_divs(isl_set_copy(set)), isl_set_copy(known)))));
        });
}

Set Set::relaxed() const {
    const SharedSet set = in_isl(formula_);
    const IslQuery query;
    return Set(query.checked(isl_set_remove_divs(isl_set_copy(set.get()))));
}

Set Set::hull() const {
    const SharedSet set = in_isl(formula_);
    const IslQuery query;
    isl_set* pieces = isl_set_coalesce(isl_set_remove_divs(isl_set_copy(set.get())));
    return Set(query.checked(isl_set_remove_divs(isl_set_from_basic_set(isl_set_simple_hull(pieces)))));
}

std::vector<Conjunction> Set::pieces() const {
    return recall(Question::Pieces, formula_, [](const IslQuery& query, isl_set* set) {
        const OwnedSet with_divisions(query.checked(isl_set_compute_divs(isl_set_copy(set))));
        std::vector<Conjunction> pieces;
        for_each_piece(query, with_divisions.get(), [&](const OwnedPiece& piece) {
            const OwnedConstraints list(query.checked(isl_basic_set_get_constraint_list(piece.get())));
            Conjunction& constraints = pieces.emplace_back();
            for (int i = 0; i < isl_constraint_list_size(list.get()); ++i) {
                const OwnedConstraint constraint(query.checked(isl_constraint_list_get_at(list.get(), i)));
                if (query.checked(isl_constraint_is_div_constraint(constraint.get()))) continue;
                constraints.push_back({take_affine(query, isl_constraint_get_aff(constraint.get())),
                                       query.checked(isl_constraint_is_equality(constraint.get()))});
            }
        });
        return pieces;
    });
}

Interval Set::range(const Affine& value) const {
    if (value.is_constant()) return {value.constant, value.constant};
    const std::string name = "#value";
    const SharedFormula graph = (*this & Set{equal(Affine::name(name), value)}).formula_;
    return Memo::recall({Question::Range, graph}, [&] {
        const auto ends = Formula::local(graph)->ends_of(name);
        return ends ? *ends : ends_in_isl(in_isl(graph), name);
    });
}

std::optional<Affine> Set::solved_for(const std::string& name) const {
    if (is_empty()) return Affine{};
    for (const Affine& value : lowest_values(in_isl(formula_), name))
        if (!value.involves(name) && implies({equal(Affine::name(name), value)})) return value;
    return std::nullopt;
}

std::map<std::string, std::int64_t> Set::sample(const std::vector<std::string>& order) const {
    std::map<std::string, std::int64_t> point;
    Set rest = *this;
    for (const auto& name : order) {
        const Affine value = Affine::name(name);
        const Set natural = rest & Set{at_most(Affine{}, value)};
        point[name] = (natural.is_empty() ? rest.range(value).high : natural.range(value).low).value_or(0);
        rest = rest.substituted(name, Affine::number(point[name]));
    }
    return point;
}

}  // namespace polyc
