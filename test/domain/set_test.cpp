#include "domain/set.h"

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "domain/budget.h"
#include "support/catch.h"
#include "support/integers.h"

namespace polyc {
namespace {

const Affine i = Affine::name("i");
const Affine j = Affine::name("j");
const Affine n = Affine::name("n");

TEST_CASE("sets match their dimensions by name") {
    const Set first{less(i, j)};
    const Set second{less(j, i)};
    CHECK((first & second).is_empty());
    CHECK(second.renamed([](const std::string& name) { return name == "i" ? "j" : "i"; }).implies(first));
}

TEST_CASE("a projection keeps strides, and a hull drops them") {
    const Set even = (between(0, j, 3) & Set{equal(i, j * 2)}).without({"j"});
    const Set at_three{equal(i, Affine::number(3))};
    CHECK((even & at_three).is_empty());
    CHECK_FALSE((even.hull() & at_three).is_empty());
    CHECK(even.range(i).length() == 7);
}

TEST_CASE("a quotient rounds down") {
    const Interval halves = between(-3, i, 3).range(i.floor_divided(2));
    CHECK(halves.low == -2);
    CHECK(halves.high == 1);
}

TEST_CASE("a range has no end where a parameter has none") {
    const Interval range = Set{at_most(Affine::number(0), i), less(i, n)}.range(i);
    CHECK(range.low == 0);
    CHECK_FALSE(range.high);
}

TEST_CASE("a sample is as near to zero as it can be, name by name") {
    const Set points{at_most(Affine::number(5), i + j), at_most(j, Affine::number(3))};
    CHECK(points.sample({"i", "j"}) == std::map<std::string, std::int64_t>{{"i", 2}, {"j", 3}});
    CHECK(points.sample({"j", "i"}) == std::map<std::string, std::int64_t>{{"i", 5}, {"j", 0}});
}

std::int64_t value_at(const Affine& value, const std::map<std::string, std::int64_t>& point) {
    std::int64_t sum = value.constant;
    for (const auto& [name, coefficient] : value.terms) sum += coefficient * point.at(name);
    for (const auto& floor : value.floors)
        sum += floor.coefficient * floor_divide(value_at(*floor.numerator, point), floor.denominator);
    return sum;
}

TEST_CASE("emptiness, implication and ranges agree with an enumeration") {
    std::mt19937 random(1);
    const auto draw = [&](std::int64_t most) { return static_cast<std::int64_t>(random() % (2 * most + 1)) - most; };
    const auto constraint = [&] {
        const auto sum = [&] { return i * draw(4) + j * draw(6) + n * draw(2) + draw(9); };
        return Constraint{random() % 4 == 0 ? sum().floor_divided(3) + sum() : sum(), random() % 4 == 0};
    };
    const AnalysisBudget budget;
    for (int round = 0; round < 400; ++round) {
        const Conjunction drawn = {constraint(), constraint(), constraint(), constraint(), constraint()};
        const Set set = between(-3, i, 3) & between(-3, j, 3) & between(-2, n, 2) & Set{drawn[0], drawn[1]} &
                        (Set{drawn[2]} | Set{drawn[3]});
        std::optional<Interval> ends;
        bool implies_last = true;
        for (std::int64_t cell = 0; cell < std::int64_t{7} * 7 * 5; ++cell) {
            const std::map<std::string, std::int64_t> point = {
                {"i", cell % 7 - 3}, {"j", cell / 7 % 7 - 3}, {"n", cell / 49 - 2}};
            const auto holds = [&](std::size_t which) {
                const std::int64_t value = value_at(drawn[which].value, point);
                return drawn[which].is_equality ? value == 0 : value >= 0;
            };
            if (!holds(0) || !holds(1) || (!holds(2) && !holds(3))) continue;
            const std::int64_t value = value_at(i * 2 + j, point);
            ends = ends.value_or(Interval{value, value}).joined({value, value});
            implies_last = implies_last && holds(4);
        }
        REQUIRE(set.is_empty() == !ends);
        REQUIRE(set.implies({drawn[4]}) == implies_last);
        REQUIRE(set.range(i * 2 + j).low == ends.value_or(Interval{0, 0}).low);
        REQUIRE(set.range(i * 2 + j).high == ends.value_or(Interval{0, 0}).high);
    }
}

TEST_CASE("numbers whose products overflow still get exact answers") {
    const std::int64_t huge = (std::int64_t{1} << 61) - 1;
    const Set line{equal(i * huge, j * (huge - 2) + 1)};
    CHECK((line & between(0, i, 1000)).is_empty());
    CHECK_FALSE(line.is_empty());
}

/// Two pieces, a stride, and numbers beyond 32 bits.
Set awkward_set() {
    const Set even = (between(0, j, 3) & Set{equal(i, j * 2)}).without({"j"});
    return even | (between(5'000'000'000, i, 6'000'000'000) & Set{less(i, n * 7'000'000'001)});
}

TEST_CASE("a set outlives the compilation and the thread that made it") {
    Set made;
    Set none;
    std::thread([&] {
        const AnalysisBudget budget;
        made = awkward_set();
        none = made - awkward_set();
    }).join();
    const AnalysisBudget budget;
    CHECK(made.implies(awkward_set()));
    CHECK(awkward_set().implies(made));
    CHECK(made.range(i).high == 6'000'000'000);
    CHECK(none.is_empty());
}

TEST_CASE("threads use and destroy each other's sets while they work on their own") {
    std::mutex mutex;
    Set passed = awkward_set();
    std::atomic<int> right = 0;
    const auto work = [&] {
        const AnalysisBudget budget;
        for (int round = 1; round <= 200; ++round) {
            Set set = awkward_set() | between(-round, i, 0);
            {
                const std::lock_guard lock(mutex);
                std::swap(set, passed);
            }
            right += (set & between(1, i, 9)).range(i).length() == 5 ? 1 : 0;
        }
    };
    std::thread other(work);
    work();
    other.join();
    CHECK(right == 400);
}

}  // namespace
}  // namespace polyc
