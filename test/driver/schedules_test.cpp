#include <array>

#include "support/kernels.h"

namespace polyc::test {
namespace {

const std::string plain_copy = over_i + "arg a : f32[n]\narg out : f32[n]\nout[i] = a[i]";

TEST_CASE("a knob has its first value by default") {
    const std::string split = "\nsplit_iname(\"i\", b * u, outer_tag=\"g.0\", inner_tag=\"l.0\")";
    CHECK(cuda_of(plain_copy, "let w = 32\ntune u = [3, 1], b = [w * u, 64, n]" + split) ==
          cuda_of(plain_copy, "let u = 3\nlet b = 96" + split));
    CHECK_THAT(refusal_of(plain_copy, "tune b = [1, 2]\nwhen b == 2"), has_text("needs b == 2"));
}

TEST_CASE("a bad knob is refused") {
    CHECK_THAT(refusal_of(plain_copy, "tune b = []"), has_text("a list of at least one value"));
    CHECK_THAT(refusal_of(plain_copy, "tune b = 4"), has_text("a list of at least one value"));
    CHECK_THAT(refusal_of(plain_copy, "tune b = [4],"), has_text("the name of a knob"));
    CHECK_THAT(refusal_of(plain_copy, "tune b = [4], b = [8]"), has_text("'b' already has a meaning"));
    CHECK_THAT(refusal_of(plain_copy, "tune b = [4, wide]"), has_text("'wide' is neither"));
}

TEST_CASE("a schedule can depend on strides and alignment") {
    const std::string body =
        "domain { [i, j] : 0 <= i < n and 0 <= j < m }\narg a : f32[n, m] strided\nout[i, j] = a[i, j]";
    alignas(16) std::array<float, 8> memory = {};
    const auto holds = [&](const std::string& condition, std::size_t first, std::int64_t columns,
                           const std::vector<std::int64_t>& strides = {}) {
        return load_kernel(body, "when " + condition)
            .accepts({{"a", Tensor{&memory.at(first), Type::F32, {3, columns}, strides, Memory::Host}}});
    };
    CHECK(holds("stride(a, 0) == 5 and stride(a, 1) == 1 and stride(out, -2) == 5", 0, 5));
    CHECK(holds("stride(a, 0) == 1 and stride(a, -1) == 3", 0, 5, {1, 3}));
    CHECK(holds("aligned(a, 16)", 4, 8));
    CHECK(holds("aligned(a, 8) and not aligned(a, 16)", 2, 8));
    CHECK(holds("aligned(a, 8) and not aligned(a, 16)", 0, 6));
    CHECK(holds("aligned(a, 16)", 0, 5, {-8, 1}));

    const auto compiled = [&](const std::string& condition, const std::map<std::string, Scalar>& sizes = {}) {
        return refusal_of([&] { load_kernel(body, "when " + condition).compile({.parameters = sizes}); });
    };
    CHECK(compiled("stride(a, 1) == 1") == "accepted");
    CHECK(compiled("aligned(a, 16)", {{"m", std::int64_t{4}}}) == "accepted");
    CHECK_THAT(compiled("aligned(a, 16)"), has_text("depends on 'm'"));
    CHECK_THAT(compiled("stride(a, 2) == 1"), has_text("it has no axis 2"));
    CHECK_THAT(compiled("aligned(a, 32)"), has_text("1, 2, 4, 8 or 16"));
    CHECK_THAT(compiled("aligned(n, 16)"), has_text("the name of an array argument"));
}

}  // namespace
}  // namespace polyc::test
