#include "performance/points.h"

#include <cmath>

#include "domain/budget.h"
#include "support/integers.h"

namespace polyc::performance {
namespace {

constexpr double most_exact_steps = 1 << 25;
constexpr double sampled_steps = 1 << 20;

/// `sum(coefficient * unknown) + constant`, which is at least 0, or exactly 0.
struct Row {
    std::map<std::size_t, std::int64_t> terms;
    std::int64_t constant = 0;
    bool is_equality = false;

    void add(const Row& other, std::int64_t factor) {
        for (const auto& [unknown, coefficient] : other.terms)
            terms[unknown] = checked_add(terms[unknown], checked_multiply(coefficient, factor));
        std::erase_if(terms, [](const auto& term) { return term.second == 0; });
        constant = checked_add(constant, checked_multiply(other.constant, factor));
    }
};

/// The loop over one unknown. For each of its values, the loops inside are independent of each other.
struct Loop {
    std::size_t unknown = 0;
    std::vector<Row> bounds;
    std::vector<Loop> inner;
    double steps = 1;  ///< To count it exactly, at most.
    int depth = 0;     ///< Of the loops that must be stepped through.
};

/// One piece of a set. Each floor is an unknown of its own, which adds no points since the others fix its value.
class Polytope {
  public:
    Polytope(const Conjunction& constraints, const std::vector<std::string>& names) : set_(constraints) {
        for (const auto& name : names) positions_[name] = add_unknown(Affine::name(name));
        for (const auto& constraint : constraints) {
            Row row = to_row(constraint.value);
            row.is_equality = constraint.is_equality;
            rows_.push_back(std::move(row));
        }
    }

    std::optional<Count> count() {
        if (!is_bounded_) return std::nullopt;
        for (std::size_t unknown = 0; unknown < ends_.size(); ++unknown) open_.insert(unknown);
        eliminate_equalities();
        values_.resize(ends_.size());
        const double points = count(nest(open_), most_exact_steps, sampled_steps);
        return Count{std::round(points), is_exact_};
    }

  private:
    using Unknowns = std::set<std::size_t>;

    std::size_t add_unknown(const Affine& value) {
        const Interval range = set_.range(value);
        is_bounded_ = is_bounded_ && range.is_bounded();
        ends_.emplace_back(range.low.value_or(0), range.high.value_or(0));
        return ends_.size() - 1;
    }

    Row to_row(const Affine& value) {
        Row row{.constant = value.constant};
        for (const auto& [name, coefficient] : value.terms) row.terms[positions_.at(name)] = coefficient;
        for (const auto& floor : value.floors) {
            Row remainder = to_row(*floor.numerator);
            const std::size_t quotient = add_unknown(floor.numerator->floor_divided(floor.denominator));
            remainder.terms[quotient] = -floor.denominator;
            Row room{.constant = floor.denominator - 1};
            room.add(remainder, -1);
            append(rows_, std::vector{remainder, room});
            row.terms[quotient] = floor.coefficient;
        }
        return row;
    }

    /// Of an equality that gives an unknown in terms of others, both go. Any other becomes two inequalities.
    void eliminate_equalities() {
        for (std::size_t i = 0; i < rows_.size(); ++i) {
            if (!rows_[i].is_equality) continue;
            rows_[i].is_equality = false;
            const Row equality = rows_[i];
            const auto unit = std::find_if(equality.terms.begin(), equality.terms.end(),
                                           [](const auto& term) { return std::abs(term.second) == 1; });
            if (unit == equality.terms.end()) {
                rows_.emplace_back().add(equality, -1);
                continue;
            }
            open_.erase(unit->first);
            for (auto& row : rows_)
                if (row.terms.contains(unit->first)) row.add(equality, -row.terms.at(unit->first) * unit->second);
        }
    }

    double length(std::size_t unknown) const {
        return static_cast<double>(ends_[unknown].second) - static_cast<double>(ends_[unknown].first) + 1;
    }

    Unknowns neighbours(std::size_t unknown, const Unknowns& among) const {
        Unknowns found = {unknown};
        for (const auto& row : rows_)
            for (const auto& term : row.terms)
                if (row.terms.contains(unknown) && among.contains(term.first)) found.insert(term.first);
        return found;
    }

    /// A loop for each group of unknowns that constrain each other.
    std::vector<Loop> nest(Unknowns open) const {
        std::vector<Loop> loops;
        while (!open.empty()) {
            std::vector group = {*open.begin()};
            for (std::size_t i = 0; i < group.size(); ++i)
                for (const std::size_t other : neighbours(group[i], open)) add_once(group, other);
            // The unknown that meets most others is likeliest to split them up.
            const auto merit = [&](std::size_t each) {
                return std::pair(neighbours(each, open).size(), -length(each));
            };
            Loop loop{
                *std::max_element(group.begin(), group.end(), [&](auto a, auto b) { return merit(a) < merit(b); })};
            Unknowns rest(group.begin(), group.end());
            rest.erase(loop.unknown);
            for (const auto& row : rows_)
                if (row.terms.contains(loop.unknown) &&
                    !any_of(row.terms, [&](const auto& term) { return rest.contains(term.first); }))
                    loop.bounds.push_back(row);
            loop.inner = nest(rest);
            for (const auto& inner : loop.inner) {
                loop.steps += length(loop.unknown) * inner.steps;
                loop.depth = std::max(loop.depth, inner.depth + 1);
            }
            for (const std::size_t each : group) open.erase(each);
            loops.push_back(std::move(loop));
        }
        return loops;
    }

    std::pair<std::int64_t, std::int64_t> ends_of(const Loop& loop) const {
        auto [low, high] = ends_[loop.unknown];
        for (const auto& row : loop.bounds) {
            std::int64_t rest = row.constant;
            std::int64_t own = 0;
            for (const auto& [unknown, coefficient] : row.terms) {
                if (unknown == loop.unknown) own = coefficient;
                if (unknown != loop.unknown) rest = checked_add(rest, checked_multiply(coefficient, values_[unknown]));
            }
            if (own > 0) low = std::max(low, ceil_divide(-rest, own));
            if (own < 0) high = std::min(high, floor_divide(rest, -own));
        }
        return {low, high};
    }

    /// A loop of more than `exact` steps gets about `sampled` of them.
    double count(const std::vector<Loop>& loops, double exact, double sampled) {
        double product = 1;
        for (const auto& loop : loops) {
            const auto [low, high] = ends_of(loop);
            if (high < low) return 0;
            const std::int64_t length = checked_add(checked_subtract(high, low), 1);
            product *= loop.inner.empty() ? static_cast<double>(length) : sum(loop, low, length, exact, sampled);
        }
        return product;
    }

    double sum(const Loop& loop, std::int64_t low, std::int64_t length, double exact, double sampled) {
        AnalysisBudget::check();
        const auto allowed = static_cast<std::int64_t>(std::ceil(std::pow(sampled, 1.0 / loop.depth)));
        const std::int64_t steps = loop.steps <= exact ? length : std::min(length, allowed);
        const double share = 1 / static_cast<double>(steps);
        const double spacing = static_cast<double>(length) * share;
        is_exact_ = is_exact_ && steps == length;
        double total = 0;
        for (std::int64_t step = 0; step < steps; ++step) {
            // Offsets by the golden ratio keep the samples from falling in step with a period of the set.
            const auto at = static_cast<double>(step);
            const std::int64_t offset =
                steps == length ? step : static_cast<std::int64_t>((at + std::fmod(at * 0.6180339887, 1)) * spacing);
            values_[loop.unknown] = low + std::min(offset, length - 1);
            total += count(loop.inner, loop.steps <= exact ? exact : exact * share, sampled * share);
        }
        return steps == length ? total : total * spacing;
    }

    Set set_;
    std::map<std::string, std::size_t> positions_;
    std::vector<std::pair<std::int64_t, std::int64_t>> ends_;
    std::vector<Row> rows_;
    Unknowns open_;
    std::vector<std::int64_t> values_;
    bool is_bounded_ = true;
    bool is_exact_ = true;
};

/// The parts of `piece` outside `removed`. They do not overlap, and none is empty.
std::vector<Conjunction> subtract(Conjunction piece, const Conjunction& removed) {
    if ((Set(piece) & Set(removed)).is_empty()) return {piece};
    std::vector<Conjunction> parts;
    const auto add_part = [&](const Constraint& broken) {
        Conjunction part = piece;
        part.push_back(broken);
        if (!Set(part).is_empty()) parts.push_back(std::move(part));
    };
    for (const auto& constraint : removed) {
        add_part(less(constraint.value, Affine{}));
        if (constraint.is_equality) add_part(less(Affine{}, constraint.value));
        piece.push_back(constraint);
    }
    return parts;
}

}  // namespace

std::optional<Count> count_points(const Set& set, const std::vector<std::string>& names) {
    if (set.is_empty()) return Count{};
    if (!all_of(set.names(), [&](const std::string& name) { return contains(names, name); })) return std::nullopt;
    const std::vector<Conjunction> pieces = set.simplified().pieces();
    Count total;
    for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
        if (Set(*piece).is_empty()) continue;
        std::vector<Conjunction> parts = {*piece};
        for (auto earlier = pieces.begin(); earlier != piece; ++earlier) {
            std::vector<Conjunction> left;
            for (const auto& part : parts) append(left, subtract(part, *earlier));
            parts = std::move(left);
        }
        for (const auto& part : parts) {
            const auto count = Polytope(part, names).count();
            if (!count) return std::nullopt;
            total += *count;
        }
    }
    return total;
}

}  // namespace polyc::performance
