// Faults that the random tests have found, each cut down to what shows it.

#include "property/trial.h"
#include "support/catch.h"
#include "support/text.h"

namespace polyc::property {
namespace {

/// Why the schedule is refused or goes wrong. Empty if it is accepted and equals `ref`.
std::string objection_to(const std::string& kernel, const std::string& calls) {
    const std::string text =
        cat("kernel small\nassume n >= 0 and m >= 0\n{}\nend\nschedule chosen for small\n{}\nend\n", kernel, calls);
    return try_schedule(text, {{5, 9}, {0, 3}, {3, 0}}, Device::Emu, 1).message;
}

TEST_CASE("a grid axis starts at the first value of a strided iname", "[property]") {
    // The only value of j_inner is 1. From 0, it would run in another block than the first instruction.
    const std::string kernel = R"(
        domain { [j] : j = 1 }
        arg a : i32[2]
        a[0] = 7 {id=first}
        a[j] = a[0] {dep=first})";
    CHECK_THAT(objection_to(kernel, "split_iname('j', 3, inner_tag='g.0')"), Catch::Matchers::Equals(""));
}

TEST_CASE("an all-reduce runs once for a lane, even if its loop also visits values outside the domain", "[property]") {
    // Only j = 1 exists, so the accumulator has no copies. Its loops also visit j = 3.
    const std::string kernel = R"(
        domain { [j] : 0 <= j < m and j mod 3 = 1 }
        domain { [k] : 0 <= k < 3 }
        arg a : i32[m, 3]
        arg out : i32[m]
        out[j] = sum(k, a[j, k]))";
    CHECK_THAT(objection_to(kernel, "distribute('j', [(2, 'vec'), (2, 'vec')])\n tag_inames('k:l.0')"),
               Catch::Matchers::Equals(""));
}

TEST_CASE("a prefetch inside a reduction leaves the loops around the reduction in place", "[property]") {
    const std::string kernel = R"(
        domain { [i, k] : 0 <= i < n and 0 <= k < m }
        arg a : i32[n, m]
        arg x : i32[m]
        out[i] = sum(k, a[i, k] * x[k]))";
    CHECK_THAT(objection_to(kernel, "add_prefetch('x')"), Catch::Matchers::Equals(""));
    CHECK_THAT(objection_to(kernel, "split_iname('k', 4)\n add_prefetch('x', 'k_inner')"), Catch::Matchers::Equals(""));
}

TEST_CASE("a prefetch does not part a loop from the scalar that is set in it", "[property]") {
    const std::string kernel = R"(
        domain { [i, j] : 0 <= i < n and 0 <= j < m }
        arg scale : i32[n]
        arg x : i32[m]
        <> factor = scale[i]
        out[i, j] = factor * x[j])";
    CHECK_THAT(objection_to(kernel, "split_iname('j', 4, inner_tag='l.0')\n add_prefetch('x', 'j_inner')"),
               Catch::Matchers::Equals(""));
}

TEST_CASE("aligning a loop that is outside its rows is refused in the user's terms", "[property]") {
    const std::string kernel = R"(
        domain { [j, i] : 0 <= j < 7 and 0 <= i < 8 }
        arg out : i32[8, 7]
        out[i, j] = j)";
    const std::string align = "distribute('j', [(None, 'for'), (2, 'ilp')], align='out')\n";
    CHECK_THAT(objection_to(kernel, align), has_text("the loops that pick the row must be outside it"));
    CHECK_THAT(objection_to(kernel, align + "prioritize_loops('i, j_step')"), Catch::Matchers::Equals(""));
}

}  // namespace
}  // namespace polyc::property
