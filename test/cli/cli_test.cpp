// The parts of the command that its own tests cannot steer from outside.

#include <algorithm>
#include <cmath>
#include <sstream>

#include "checking/awkward_sizes.h"
#include "checking/compare.h"
#include "checking/random_data.h"
#include "files/npy.h"
#include "options.h"
#include "support/catch.h"

namespace polyc::cli {
namespace {

HostArray floats(Type type, const std::vector<double>& values) {
    HostArray array("a", type, {static_cast<std::int64_t>(values.size())});
    for (std::size_t i = 0; i < values.size(); ++i) array.set_float(i, values[i]);
    return array;
}

bool agree(Type type, const std::vector<double>& got, const std::vector<double>& expected) {
    const Type arithmetic = type == Type::F64 ? Type::F64 : Type::F32;
    return !find_difference("a", floats(type, got), floats(type, expected), {arithmetic});
}

bool has_size(const std::vector<Sizes>& chosen, std::size_t parameter, std::int64_t value) {
    return std::any_of(chosen.begin(), chosen.end(), [&](const Sizes& sizes) { return sizes[parameter] == value; });
}

TEST_CASE("parameters are whole numbers, floats or truth values", "[cli]") {
    CHECK(parse_scalar("+7") == Scalar(std::int64_t{7}));
    CHECK(parse_scalar("010") == Scalar(std::int64_t{10}));
    CHECK(parse_scalar("9223372036854775808") == Scalar(std::uint64_t{1} << 63U));
    CHECK(parse_scalar("1e3") == Scalar(1000.0));
    CHECK(parse_scalar("False") == Scalar(false));
    for (const char* text : {"", "-", "+-1", "1 ", "1.5f", "1e999", "18446744073709551616", "-9223372036854775809"}) {
        INFO(text);
        CHECK_FALSE(parse_scalar(text).has_value());
    }
}

TEST_CASE("every prefix of a .npy file is refused", "[cli]") {
    const HostArray array = floats(Type::F32, {1, 2, 3});
    const std::string whole = npy_header(array) + std::string(array.bytes().begin(), array.bytes().end());
    for (std::size_t length = 0; length < whole.size(); ++length) {
        std::istringstream part(whole.substr(0, length));
        CHECK_THROWS_WITH(read_npy(part, "a.npy", "a"), has_text(length == 0 ? "empty" : "truncated"));
    }
    std::istringstream stream(whole);
    CHECK(read_npy(stream, "a.npy", "a").array.format(2) == "3");
}

TEST_CASE("the random generator is SplitMix64", "[cli]") {
    Random random(0, "");
    CHECK(random.bits() == 0xe220a8397b1dcdafU);
    CHECK(random.bits() == 0x6e789e6aa1b965f4U);
    CHECK(Random(0, "a").bits() != Random(0, "b").bits());
}

TEST_CASE("floats may differ by rounding and no more", "[cli]") {
    CHECK(agree(Type::F32, {1.000001, NAN, INFINITY}, {1, NAN, INFINITY}));
    CHECK(agree(Type::BF16, {1.008}, {1}));
    CHECK(agree(Type::F32, {100, 1e-4, 100}, {100, 0, 100}));
    CHECK_FALSE(agree(Type::F32, {1.001}, {1}));
    CHECK_FALSE(agree(Type::F64, {1.000001}, {1}));
    CHECK_FALSE(agree(Type::F32, {NAN}, {1}));
    CHECK_FALSE(agree(Type::F32, {1}, {INFINITY}));
}

TEST_CASE("a difference names its first cell", "[cli]") {
    const HostArray expected("a", Type::I32, {2, 3});
    HostArray got("a", Type::I32, {2, 3});
    got.set_integer(5, -1);
    CHECK(find_difference("a", got, expected, {}).value_or("") == "a[1, 2] is -1, expected 0 (1 of 6 values differ)");
}

TEST_CASE("each parameter meets each edge of a tile, even under a condition", "[cli]") {
    const auto chosen = choose_awkward_sizes(3, {128}, [](const Sizes& sizes) { return sizes[1] <= sizes[2]; });
    for (const std::size_t parameter : {0, 1, 2})
        for (const std::int64_t value : {0, 1, 127, 128, 129}) CHECK(has_size(chosen, parameter, value));
    for (const Sizes& sizes : chosen) CHECK(sizes[1] <= sizes[2]);
}

TEST_CASE("sizes that are ruled out give way to the nearest", "[cli]") {
    const auto chosen = choose_awkward_sizes(2, {64}, [](const Sizes& s) { return s[0] % 8 == 0 && s[1] % 8 == 0; });
    for (const std::int64_t value : {56, 64, 72}) CHECK(has_size(chosen, 1, value));
}

TEST_CASE("sizes far from any tile are found", "[cli]") {
    CHECK(choose_awkward_sizes(1, {}, [](const Sizes& s) { return s[0] == 100; }) == std::vector<Sizes>{{100}});
    CHECK_FALSE(choose_awkward_sizes(3, {}, [](const Sizes& s) { return s[2] > 40000; }).empty());
    CHECK(choose_awkward_sizes(2, {}, [](const Sizes&) { return false; }).empty());
    CHECK(choose_awkward_sizes(0, {}, [](const Sizes&) { return true; }).size() == 1);
}

}  // namespace
}  // namespace polyc::cli
