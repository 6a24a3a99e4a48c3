#include "support/kernels.h"

using namespace polyc::test;

namespace {

const std::string threads = "split_iname('i', 2, outer_tag='g.0', inner_tag='l.0')";

std::string updating(const std::string& type, const std::string& value) {
    return over_i + "arg out : " + type + "[2]\nout[i % 2] = " + value + " {atomic}";
}

}  // namespace

TEST_CASE("atomic updates run in parallel", "[atomics]") {
    const auto [type, value, expected, function] = GENERATE(table<std::string, std::string, Values, std::string>({
        {"i64", "1 + out[i % 2] - 3 * i", {-4, -10}, "atomic_add("},
        {"i64", "out[i % 2] - u32(i) + 2000000000 + 2000000000", {7999999998, 7999999996}, "atomic_add("},
        {"f64", "out[i % 2] + 0.5", {1, 1}, "atomic_add("},
        {"i32", "minimum(-i, out[i % 2])", {-2, -3}, "atomicMin("},
        {"u32", "out[i % 2] ^ u32(i + 1)", {2, 6}, "atomicXor("},
        {"f32", "maximum(out[i % 2], i)", {2, 3}, "atomic_update("},
        {"i16", "out[i % 2] + i", {2, 4}, "atomic_update("},
    }));
    CHECK(out_of(updating(type, value), threads) == expected);
    CHECK(has(cuda_of(updating(type, value), threads), function));
    CHECK_FALSE(load_kernel(updating(type, value), threads).compile({.emit = polyc::Emit::Cubin}).empty());
}

TEST_CASE("an atomic update whose order matters may not race", "[atomics]") {
    const auto [type, value] = GENERATE(table<std::string, std::string>({
        {"i32", "2 * out[i % 2] + i"},
        {"i32", "i - out[i % 2]"},
        {"i32", "out[i % 2] + out[0]"},
        {"i32", "i"},
        {"i32", "out[i % 2] + (i - 1.5)"},
        {"i16", "maximum(out[i % 2], 20000 * i)"},
        {"u8", "out[i % 2] + 1"},
    }));
    CHECK(has(refusal_of(updating(type, value), threads), "race on 'out'"));
    CHECK(refusal_of(updating(type, value)) == "accepted");
}

TEST_CASE("atomic updates commute only with their like", "[atomics]") {
    const std::string first = over_i + "arg out : i32[1]\nout[0] = out[0] + i {atomic, id=first}\n";
    CHECK(out_of(first + "out[0] = out[0] - i // 2 {atomic, dep=first}", threads) == Values{4});
    CHECK(has(refusal_of(first + "out[0] = out[0] * i {atomic, dep=first}", threads), "race on 'out'"));
    CHECK(has(refusal_of(first + "seen[i] = out[0]", threads), "race on 'out'"));
}

TEST_CASE("the lanes of a vector update one by one", "[atomics]") {
    const std::string body = over_ij + "arg out : i32[3]\nout[j] = out[j] + i {atomic}";
    CHECK(out_of(body, "tag_inames('i:g.0, j:vec')") == Values{6, 6, 6});
}
