#include "domain/formula.h"

#include "domain/memo.h"
#include "support/integers.h"

namespace polyc {
namespace {

/// A larger formula is worked out, which bounds the recursion and what a kernel keeps alive.
constexpr std::size_t largest_formula = 64;
constexpr std::size_t most_pieces = 128;

bool is_plainly_universe(isl_set* set) {
    return isl_set_plain_is_universe(set) == isl_bool_true;
}

SharedSet work_out(Formula::Operator op, const SharedSet& first, const SharedSet& second) {
    if (first == second) return first;
    const IslQuery query;
    const bool is_and = op == Formula::Operator::And;
    const auto changes_nothing = [&](const SharedSet& set) {
        return is_and ? is_plainly_universe(set.get()) : isl_set_n_basic_set(set.get()) == 0;
    };
    if (changes_nothing(second)) return first;
    if (changes_nothing(first)) return second;
    return share(query.checked(
        (is_and ? isl_set_intersect : isl_set_union)(isl_set_copy(first.get()), isl_set_copy(second.get()))));
}

/// Where `sign` times a row's sum is negative.
Polyhedron below_zero(const Polyhedron& piece, Polyhedron::Row row, std::int64_t sign) {
    for (auto& term : row.named) term.second = checked_multiply(term.second, -sign);
    row.constant = sign > 0 ? ~row.constant : checked_subtract(row.constant, 1);
    row.is_equality = false;
    return {piece.names, 0, {std::move(row)}};
}

/// Whether no piece has a point at which `also` holds, if that is given.
std::optional<bool> are_all_empty(const std::vector<Intersection>& pieces, const Polyhedron* also = nullptr) {
    std::optional<bool> answer = true;
    for (Intersection piece : pieces) {
        AnalysisBudget::check();
        if (also != nullptr) piece.push_back(also);
        const auto has_one = has_point(piece);
        if (has_one == true) return false;
        if (!has_one) answer.reset();
    }
    return answer;
}

}  // namespace

Formula::Formula(SharedSet set) : given_(std::move(set)) {}

Formula::Formula(Polyhedron piece) : piece_(std::move(piece)) {}

Formula::Formula(Operator op, SharedFormula first, SharedFormula second)
    : first_(std::move(first)), second_(std::move(second)), op_(op), size_(first_->size_ + second_->size_) {}

std::shared_ptr<IslContext> Formula::current_home() {
    return Memo::active() == nullptr ? nullptr : IslContext::current();
}

SharedFormula Formula::local(const SharedFormula& formula) {
    if (formula && formula->home_ == IslContext::current()) return formula;
    return Memo::recall({Memo::Question::Local, formula}, [&]() -> SharedFormula {
        if (!formula) return std::make_shared<Formula>(Polyhedron());
        if (formula->piece_) return std::make_shared<Formula>(*formula->piece_);
        if (formula->given_) return std::make_shared<Formula>(polyc::local(formula->given_));
        return std::make_shared<Formula>(formula->op_, local(formula->first_), local(formula->second_));
    });
}

SharedFormula Formula::joined(Operator op, const SharedFormula& first, const SharedFormula& second) {
    const auto question = op == Operator::And ? Memo::Question::And : Memo::Question::Or;
    return Memo::recall({question, first, second}, [&]() -> SharedFormula {
        auto both = std::make_shared<Formula>(op, local(first), local(second));
        return both->home_ && both->size_ <= largest_formula ? both : std::make_shared<Formula>(both->in_isl());
    });
}

const SharedSet& Formula::in_isl() const {
    if (given_) return given_;
    if (!in_isl_ && piece_) {
        const IslQuery query;
        in_isl_ = share(query.checked(to_isl(*piece_, query.context())));
    }
    if (!in_isl_) in_isl_ = work_out(op_, first_->in_isl(), second_->in_isl());
    return in_isl_;
}

const std::optional<Formula::Union>& Formula::pieces() const {
    if (!knows_pieces_) pieces_ = piece_ ? Union{Intersection{&*piece_}} : given_ ? read_pieces() : join_pieces();
    knows_pieces_ = true;
    return pieces_;
}

std::optional<Formula::Union> Formula::read_pieces() const {
    const IslQuery query;
    const auto count = static_cast<std::size_t>(isl_set_n_basic_set(given_.get()));
    if (count > most_pieces) return std::nullopt;
    const std::vector<std::string> names = parameters_of(given_.get());
    read_.clear();
    for_each_piece(query, given_.get(), [&](const OwnedPiece& piece) {
        if (auto plain = to_polyhedron(query, piece.get(), names)) read_.push_back(std::move(*plain));
    });
    if (read_.size() < count) return std::nullopt;
    return mapped(read_, [](const Polyhedron& piece) { return Intersection{&piece}; });
}

std::optional<Formula::Union> Formula::join_pieces() const {
    const auto& left = first_->pieces();
    if (op_ == Operator::And && left && left->empty()) return left;
    const auto& right = second_->pieces();
    if (!left || !right) return std::nullopt;
    Union all;
    if (op_ == Operator::Or) {
        all = *left;
        append(all, *right);
        return all.size() > most_pieces ? std::nullopt : std::optional(all);
    }
    for (const auto& one : *left) {
        for (const auto& other : *right) {
            AnalysisBudget::check();
            Intersection both = one;
            for (const Polyhedron* part : other) add_once(both, part);
            if (left->size() * right->size() == 1 || has_point(both) != false) all.push_back(std::move(both));
            if (all.size() > most_pieces) return std::nullopt;
        }
    }
    return all;
}

std::optional<bool> Formula::is_empty() const {
    const auto& own = pieces();
    if (!own) return std::nullopt;
    return are_all_empty(*own);
}

std::optional<bool> Formula::implies(const Formula& other) const {
    const auto& own = pieces();
    const auto& wanted = other.pieces();
    if (!own || !wanted || wanted->size() != 1) return std::nullopt;
    std::optional<bool> answer = true;
    for (const Polyhedron* part : wanted->front()) {
        if (all_of(*own, [&](const Intersection& piece) { return contains(piece, part); })) continue;
        for (const auto& row : part->rows) {
            if (!row.hidden.empty()) answer.reset();
            for (const std::int64_t sign : {1, -1}) {
                if (!row.hidden.empty() || (sign < 0 && !row.is_equality)) continue;
                const Polyhedron violated = below_zero(*part, row, sign);
                const auto holds = are_all_empty(*own, &violated);
                if (holds == false) return false;
                if (!holds) answer.reset();
            }
        }
    }
    return answer;
}

std::optional<Interval> Formula::ends_of(const std::string& name) const {
    const auto& own = pieces();
    if (!own) return std::nullopt;
    std::optional<Interval> all;
    for (const auto& piece : *own) {
        const auto ends = polyc::ends_of(piece, name);
        if (!ends && has_point(piece) != false) return std::nullopt;
        if (ends) all = all ? all->joined(*ends) : *ends;
    }
    return all.value_or(Interval{0, 0});
}

}  // namespace polyc
