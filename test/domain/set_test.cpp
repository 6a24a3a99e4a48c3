#include "domain/set.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "domain/budget.h"
#include "support/catch.h"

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
