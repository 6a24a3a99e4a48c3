#include "domain/omega.h"

#include <numeric>
#include <unordered_map>

#include "support/integers.h"

namespace polyc {
namespace {

/// Eliminating a column from `a x >= l` and `b x <= u` leaves `b l <= a u`. That is exact if `a` or `b` is 1. Otherwise
/// it may add points, and the dark shadow, which demands room for an integer between the two, may lose some.
enum class Shadow { Real, Dark };

class Elimination {
  public:
    /// All columns go, but that of `kept`.
    Elimination(const Intersection& parts, Shadow shadow, std::string_view kept = {}) : shadow_(shadow) {
        std::unordered_map<std::string_view, std::size_t> columns = {{kept, kept_column}};
        std::size_t hidden = 0;
        for (const Polyhedron* part : parts) {
            for (const auto& name : part->names) columns.try_emplace(name, columns.size());
            hidden += part->hidden_columns;
        }
        width_ = columns.size() + hidden;
        gave_up_ = width_ > most_columns;
        hidden = columns.size();
        for (const Polyhedron* part : parts) {
            const auto own = mapped(part->names, [&](const std::string& name) { return columns.at(name); });
            for (const auto& given : part->rows) {
                if (is_over()) return;
                Row row{std::vector<std::int64_t>(width_), checked(given.constant), given.is_equality};
                for (const auto& [column, value] : given.named) row.factors[own[column]] = checked(value);
                for (const auto& [column, value] : given.hidden) row.factors[hidden + column] = checked(value);
                add(std::move(row));
            }
            hidden += part->hidden_columns;
        }
        for (bool has_work = true; has_work && !is_over();)
            has_work = equalities_.empty() ? eliminate_column() : use_equality();
    }

    bool gave_up() const { return gave_up_; }
    bool is_empty() const { return is_empty_; }
    bool is_exact() const { return is_exact_; }
    /// Of the kept column.
    Interval ends() const {
        Interval ends;
        for (const Row& row : inequalities_) {
            if (row.factors[kept_column] > 0) ends.low = -row.constant;
            if (row.factors[kept_column] < 0) ends.high = row.constant;
        }
        return ends;
    }

  private:
    static constexpr std::size_t kept_column = 0;
    static constexpr std::size_t most_columns = 256;
    static constexpr std::size_t most_rows = 400;
    /// Two such numbers can still be added.
    static constexpr std::int64_t largest = (std::int64_t{1} << 62) - 1;

    struct Row {
        std::vector<std::int64_t> factors;
        std::int64_t constant = 0;
        bool is_equality = false;
        std::uint64_t hash = 0;  ///< Linear in the factors, so that the opposite row has the opposite one.
    };

    bool is_over() const { return is_empty_ || gave_up_; }

    std::int64_t checked(std::int64_t value) {
        if (value >= -largest && value <= largest) return value;
        gave_up_ = true;
        return 0;
    }

    std::int64_t times(std::int64_t a, std::int64_t b) {
        std::int64_t product = 0;
        if (__builtin_mul_overflow(a, b, &product)) gave_up_ = true;
        return checked(product);
    }

    /// `a * first + b * second`
    Row combined(std::int64_t a, Row first, std::int64_t b, const Row& second) {
        for (std::size_t column = 0; column < width_; ++column)
            if (first.factors[column] != 0 || second.factors[column] != 0)
                first.factors[column] = checked(times(a, first.factors[column]) + times(b, second.factors[column]));
        first.constant = checked(times(a, first.constant) + times(b, second.constant));
        return first;
    }

    void add(Row row) {
        std::int64_t divisor = 0;
        for (const std::int64_t factor : row.factors)
            if (factor != 0 && divisor != 1) divisor = std::gcd(divisor, factor);
        if (divisor == 0) {
            is_empty_ = is_empty_ || row.constant < 0 || (row.is_equality && row.constant != 0);
            return;
        }
        if (divisor > 1) {
            is_empty_ = is_empty_ || (row.is_equality && row.constant % divisor != 0);
            for (std::int64_t& factor : row.factors) factor /= divisor;
            row.constant = floor_divide(row.constant, divisor);
        }
        if (row.is_equality) return equalities_.push_back(std::move(row));
        add_inequality(std::move(row));
    }

    /// Of parallel rows only the tightest stays, and two opposite ones that touch also make an equality.
    void add_inequality(Row row) {
        constexpr std::uint64_t mixer = 1'000'003;
        row.hash = 0;
        for (const std::int64_t factor : row.factors) row.hash = row.hash * mixer + static_cast<std::uint64_t>(factor);
        Row* parallel = nullptr;
        const Row* opposite = nullptr;
        for (Row& other : inequalities_) {
            if (other.hash == row.hash && other.factors == row.factors) parallel = &other;
            if (other.hash == -row.hash && std::ranges::equal(other.factors, row.factors, {}, std::negate()))
                opposite = &other;
        }
        if (parallel != nullptr && parallel->constant <= row.constant) return;
        if (opposite != nullptr && opposite->constant + row.constant <= 0) {
            is_empty_ = is_empty_ || opposite->constant + row.constant < 0;
            equalities_.push_back({row.factors, row.constant, true});
        }
        if (parallel != nullptr)
            parallel->constant = row.constant;
        else
            inequalities_.push_back(std::move(row));
        gave_up_ = gave_up_ || inequalities_.size() > most_rows;
    }

    std::vector<Row> take_rows_with(std::size_t column) {
        std::vector<Row> taken;
        for (auto* rows : {&equalities_, &inequalities_}) {
            const auto rest =
                std::partition(rows->begin(), rows->end(), [&](const Row& row) { return row.factors[column] == 0; });
            std::move(rest, rows->end(), std::back_inserter(taken));
            rows->erase(rest, rows->end());
        }
        return taken;
    }

    /// Solves an equality for a column whose factor is 1. If it has none, takes a step of Euclid's algorithm, by a
    /// change of variables that keeps the integer points.
    bool use_equality() {
        const Row equality = std::move(equalities_.back());
        equalities_.pop_back();
        std::size_t pivot = kept_column;
        for (std::size_t column = kept_column + 1; column < width_; ++column)
            if (equality.factors[column] != 0 &&
                (pivot == kept_column || std::abs(equality.factors[column]) < std::abs(equality.factors[pivot])))
                pivot = column;
        const std::int64_t factor = equality.factors[pivot];
        if (pivot == kept_column) {
            add_inequality({equality.factors, equality.constant});
            add_inequality(combined(-1, {equality.factors, equality.constant}, 0, equality));
            return true;
        }
        // The pivot is replaced by itself less these multiples of the other columns.
        Row quotients{mapped(equality.factors, [&](std::int64_t other) { return other / factor; }),
                      equality.constant / factor};
        std::vector<Row> rows = take_rows_with(pivot);
        if (std::abs(factor) != 1) {
            quotients.factors[pivot] = 0;
            // Otherwise the kept column has a stride.
            gave_up_ = gave_up_ || all_of(quotients.factors, std::logical_not());
            rows.push_back(equality);
        }
        for (Row& row : rows) {
            const std::int64_t weight = row.factors[pivot];
            add(combined(1, std::move(row), -weight, quotients));
        }
        return true;
    }

    /// One that can go exactly if there is any, and of those the one that makes the fewest rows.
    std::optional<std::size_t> cheapest_column() const {
        struct Side {
            std::int64_t rows = 0;
            bool has_large_factor = false;
        };
        std::vector<Side> below(width_);
        std::vector<Side> above(width_);
        for (const Row& row : inequalities_) {
            for (std::size_t column = kept_column + 1; column < width_; ++column) {
                if (row.factors[column] == 0) continue;
                Side& side = (row.factors[column] > 0 ? below : above)[column];
                ++side.rows;
                side.has_large_factor = side.has_large_factor || std::abs(row.factors[column]) > 1;
            }
        }
        const auto cost = [&](std::size_t column) {
            return std::pair(below[column].has_large_factor && above[column].has_large_factor,
                             below[column].rows * above[column].rows - below[column].rows - above[column].rows);
        };
        std::optional<std::size_t> best;
        for (std::size_t column = kept_column + 1; column < width_; ++column)
            if (below[column].rows + above[column].rows > 0 && (!best || cost(column) < cost(*best))) best = column;
        return best;
    }

    /// False if none is left.
    bool eliminate_column() {
        const auto column = cheapest_column();
        if (!column) return false;
        const std::vector<Row> rows = take_rows_with(*column);
        for (const Row& lower : rows) {
            for (const Row& upper : rows) {
                const std::int64_t a = lower.factors[*column];
                const std::int64_t b = -upper.factors[*column];
                if (a < 0 || b < 0 || is_over()) continue;
                Row row = combined(b, lower, a, upper);
                const std::int64_t room = times(a - 1, b - 1);
                const bool always_has_room = row.constant >= room && all_of(row.factors, std::logical_not());
                is_exact_ = is_exact_ && (room == 0 || always_has_room);
                if (shadow_ == Shadow::Dark) row.constant = checked(row.constant - room);
                add(std::move(row));
            }
        }
        return true;
    }

    Shadow shadow_;
    std::size_t width_ = 0;
    std::vector<Row> equalities_;
    std::vector<Row> inequalities_;
    bool is_empty_ = false;
    bool is_exact_ = true;
    bool gave_up_ = false;  ///< Then nothing else means anything.
};

}  // namespace

std::optional<bool> has_point(const Intersection& parts) {
    const Elimination real(parts, Shadow::Real);
    if (real.gave_up()) return std::nullopt;
    if (real.is_empty() || real.is_exact()) return !real.is_empty();
    const Elimination dark(parts, Shadow::Dark);
    return dark.gave_up() || dark.is_empty() ? std::nullopt : std::optional(true);
}

std::optional<Interval> ends_of(const Intersection& parts, const std::string& name) {
    const Elimination real(parts, Shadow::Real, name);
    return real.gave_up() || real.is_empty() || !real.is_exact() ? std::nullopt : std::optional(real.ends());
}

}  // namespace polyc
