#include "domain/set.h"

#include <isl/aff.h>
#include <isl/constraint.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/mat.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include <limits>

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

/// Turns constraints into isl's matrices. Each floor becomes a column of its own, between two inequalities.
class MatrixBuilder {
  public:
    void add(const Constraint& constraint) {
        Row row = to_row(constraint.value);
        (constraint.is_equality ? equalities_ : inequalities_).push_back(std::move(row));
    }

    isl_set* build(isl_ctx* context) const {
        std::vector<std::string> names(names_.size());
        for (const auto& [name, column] : names_) names[column] = name;
        return isl_set_from_basic_set(isl_basic_set_from_constraint_matrices(
            space_of(context, names), matrix(context, equalities_), matrix(context, inequalities_), isl_dim_cst,
            isl_dim_param, isl_dim_set, isl_dim_div));
    }

  private:
    struct Row {
        std::int64_t constant = 0;
        std::vector<std::pair<int, std::int64_t>> names;
        std::vector<std::pair<int, std::int64_t>> floors;
    };

    Row to_row(const Affine& value) {
        Row row{.constant = value.constant};
        for (const auto& [name, coefficient] : value.terms)
            row.names.emplace_back(names_.try_emplace(name, names_.size()).first->second, coefficient);
        for (const auto& floor : value.floors) {
            Row above = to_row(*floor.numerator);
            const int column = floor_count_++;
            above.floors.emplace_back(column, -floor.denominator);
            Row below = above;
            below.constant = checked_subtract(floor.denominator - 1, above.constant);
            for (auto& term : below.names) term.second = checked_subtract(0, term.second);
            for (auto& term : below.floors) term.second = checked_subtract(0, term.second);
            inequalities_.push_back(std::move(above));
            inequalities_.push_back(std::move(below));
            row.floors.emplace_back(column, floor.coefficient);
        }
        return row;
    }

    isl_mat* matrix(isl_ctx* context, const std::vector<Row>& rows) const {
        const int first_floor = 1 + static_cast<int>(names_.size());
        isl_mat* result = isl_mat_add_zero_rows(isl_mat_alloc(context, 0, first_floor + floor_count_), rows.size());
        int index = 0;
        const auto put = [&](int column, std::int64_t value) {
            result = fits_int(value)
                         ? isl_mat_set_element_si(result, index, column, static_cast<int>(value))
                         : isl_mat_set_element_val(result, index, column, isl_val_int_from_si(context, value));
        };
        for (const auto& row : rows) {
            put(0, row.constant);
            for (const auto& [column, value] : row.names) put(1 + column, value);
            for (const auto& [column, value] : row.floors) put(first_floor + column, value);
            ++index;
        }
        return result;
    }

    static bool fits_int(std::int64_t value) { return value == static_cast<int>(value); }

    std::map<std::string, int> names_;
    int floor_count_ = 0;
    std::vector<Row> equalities_;
    std::vector<Row> inequalities_;
};

std::optional<std::int64_t> to_integer(const OwnedValue& value) {
    constexpr auto largest = std::numeric_limits<std::int64_t>::max();
    if (isl_val_is_int(value.get()) != isl_bool_true || isl_val_cmp_si(value.get(), largest) > 0 ||
        isl_val_cmp_si(value.get(), -largest) < 0)
        return std::nullopt;
    return isl_val_get_num_si(value.get());
}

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

/// `work(query, set)` unless the answer is known, which `detail` may tell apart. `work` may use no other set.
template <class Work>
auto recall(Question question, const SharedSet& set, const Work& work, std::string detail = {}) {
    return Memo::recall({question, set, nullptr, std::move(detail)}, [&] {
        const SharedSet own = local(set);
        return work(IslQuery(), own.get());
    });
}

/// The same for a question about two sets.
template <class Work>
auto recall_of_both(Question question, const SharedSet& first, const SharedSet& second, const Work& work) {
    return Memo::recall({question, first, second}, [&] {
        const SharedSet a = local(first);
        const SharedSet b = local(second);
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

Set::Set(isl_set* owned) : set_(share(owned)) {}

Set::Set() = default;

Set::Set(const Conjunction& constraints) {
    std::string spelling;
    for (const auto& constraint : constraints) {
        spell(constraint.value, spelling);
        spelling += constraint.is_equality ? '=' : '>';
    }
    const auto build = [&] {
        MatrixBuilder builder;
        for (const auto& constraint : constraints) builder.add(constraint);
        const IslQuery query;
        return Set(query.checked(builder.build(query.context())));
    };
    set_ = Memo::recall({Question::Build, nullptr, nullptr, std::move(spelling)}, build).set_;
}

Set Set::empty() {
    static const auto* const never = new Set(Conjunction{{Affine::number(-1)}});
    return *never;
}

Set Set::operator&(const Set& other) const {
    if (set_ == other.set_ || !other.set_) return *this;
    if (!set_) return other;
    return recall_of_both(Question::And, set_, other.set_, [&](const IslQuery& query, isl_set* a, isl_set* b) {
        if (is_universe(b)) return *this;
        if (is_universe(a)) return other;
        return Set(query.checked(isl_set_intersect(isl_set_copy(a), isl_set_copy(b))));
    });
}

Set Set::operator|(const Set& other) const {
    const Set never = empty();
    if (set_ == other.set_ || other.set_ == never.set_) return *this;
    if (set_ == never.set_) return other;
    return recall_of_both(Question::Or, set_, other.set_, [&](const IslQuery& query, isl_set* a, isl_set* b) {
        if (isl_set_n_basic_set(b) == 0) return *this;
        if (isl_set_n_basic_set(a) == 0) return other;
        return Set(query.checked(isl_set_union(isl_set_copy(a), isl_set_copy(b))));
    });
}

Set Set::operator-(const Set& other) const {
    return recall_of_both(Question::Minus, set_, other.set_, [](const IslQuery& query, isl_set* a, isl_set* b) {
        return Set(query.checked(isl_set_subtract(isl_set_copy(a), isl_set_copy(b))));
    });
}

bool Set::is_empty() const {
    return recall(Question::IsEmpty, set_,
                  [](const IslQuery& query, isl_set* set) { return query.checked(isl_set_is_empty(set)); });
}

bool Set::implies(const Set& other) const {
    if (set_ == other.set_) return true;
    return recall_of_both(Question::Implies, set_, other.set_, [](const IslQuery& query, isl_set* a, isl_set* b) {
        return query.checked(isl_set_is_subset(a, b));
    });
}

bool Set::is_plainly_true() const {
    if (!set_) return true;
    const SharedSet set = local(set_);
    const std::lock_guard lock(IslContext::current()->mutex);
    return is_universe(set.get());
}

bool Set::is_plainly_same(const Set& other) const {
    if (set_ == other.set_) return true;
    return recall_of_both(Question::IsSame, set_, other.set_, [](const IslQuery& query, isl_set* a, isl_set* b) {
        return query.checked(isl_set_plain_is_equal(a, b));
    });
}

std::vector<std::string> Set::names() const {
    return recall(Question::Names, set_, [](const IslQuery& query, isl_set* set) {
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
    const std::vector<std::string> all =
        recall(Question::Dimensions, set_, [](const IslQuery& /*query*/, isl_set* set) { return parameters_of(set); });
    std::string fates;
    for (const auto& name : all) fates += keep(name) ? '+' : '-';
    if (!contains(fates, '-')) return *this;
    const auto work = [&](const IslQuery& query, isl_set* whole) {
        isl_set* set = isl_set_copy(whole);
        for (std::size_t i = all.size(); i-- > 0;)
            if (fates[i] == '-') set = isl_set_project_out(set, isl_dim_param, i, 1);
        return Set(query.checked(set));
    };
    return recall(Question::Onto, set_, work, fates);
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
    return recall(Question::Renamed, set_, work, join(new_names, "\n"));
}

Set Set::substituted(const std::string& name, const Affine& value) const {
    if (!involves(name)) return *this;
    return (*this & Set{equal(Affine::name(name), value)}).without({name});
}

Set Set::simplified() const {
    return recall(Question::Simplified, set_, [](const IslQuery& query, isl_set* set) {
        return Set(query.checked(isl_set_remove_redundancies(isl_set_coalesce(isl_set_copy(set)))));
    });
}

Set Set::given(const Set& context) const {
    if (!set_) return {};
    return recall_of_both(
        Question::Given, set_, context.set_, [&](const IslQuery& query, isl_set* set, isl_set* known) {
            if (is_universe(set)) return *this;
            if (known == set || query.checked(isl_set_is_subset(known, set))) return Set();
            return Set(query.checked(
                isl_set_coalesce(isl_set_gist(isl_set_compute_divs(isl_set_copy(set)), isl_set_copy(known)))));
        });
}

Set Set::relaxed() const {
    const SharedSet set = local(set_);
    const IslQuery query;
    return Set(query.checked(isl_set_remove_divs(isl_set_copy(set.get()))));
}

Set Set::hull() const {
    const SharedSet set = local(set_);
    const IslQuery query;
    isl_set* pieces = isl_set_coalesce(isl_set_remove_divs(isl_set_copy(set.get())));
    return Set(query.checked(isl_set_remove_divs(isl_set_from_basic_set(isl_set_simple_hull(pieces)))));
}

std::vector<Conjunction> Set::pieces() const {
    return recall(Question::Pieces, set_, [](const IslQuery& query, isl_set* set) {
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
    const SharedSet graph = local((*this & Set{equal(Affine::name(name), value)}).set_);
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

std::optional<Affine> Set::solved_for(const std::string& name) const {
    if (is_empty()) return Affine{};
    for (const Affine& value : lowest_values(local(set_), name))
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
