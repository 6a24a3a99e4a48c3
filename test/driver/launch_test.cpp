#include <algorithm>
#include <array>

#include "support/kernels.h"

namespace polyc::test {
namespace {

const std::string copying = over_i + "arg a : f32[n]\narg out : f32[n]\nout[i] = a[i]";

Tensor floats(void* data, std::int64_t length) {
    return {data, Type::F32, {length}, {}, Memory::Host};
}

TEST_CASE("a launch checks its arguments") {
    std::array<float, 32> memory = {};
    Tensor a = floats(memory.data(), 4);
    Tensor out = floats(&memory[16], 4);
    Arguments more;
    const auto refusal = [&] {
        Arguments arguments = {{"a", a}, {"out", out}};
        arguments.insert(more.begin(), more.end());
        return refusal_of([&] { load_kernel(copying + "\nassume n mod 2 = 0")(arguments, {.device = Device::Ref}); });
    };
    REQUIRE(refusal() == "accepted");
    SECTION("assumptions") {
        a.shape = out.shape = {3};
        CHECK_THAT(refusal(), has_text("this assumes n mod 2 = 0, but here n=3"));
    }
    SECTION("shapes") {
        out.shape = {6};
        CHECK_THAT(refusal(), has_text("'out' has the shape [6], but must have [4]"));
    }
    SECTION("ranks") {
        a.shape = {2, 2};
        CHECK_THAT(refusal(), has_text("an array of shape [2, 2]"));
    }
    SECTION("a size that contradicts a shape") {
        more["n"] = std::int64_t{2};
        CHECK_THAT(refusal(), has_text("must have [2]"));
    }
    SECTION("types") {
        a.type = Type::I32;
        CHECK_THAT(refusal(), has_text("'a' is f32, not i32"));
    }
    SECTION("alignment") {
        a.data = static_cast<char*>(a.data) + 1;
        CHECK_THAT(refusal(), has_text("not a multiple of its element size"));
    }
    SECTION("overlap") {
        out.data = &memory[4];
        CHECK(refusal() == "accepted");
        out.data = &memory[3];
        CHECK_THAT(refusal(), has_text("'a' and 'out' overlap"));
    }
    SECTION("strides") {
        a.strides = {2};
        CHECK_THAT(refusal(), has_text("must be dense"));
    }
    SECTION("read-only outputs") {
        out.read_only = true;
        CHECK_THAT(refusal(), has_text("it is read-only"));
    }
    SECTION("unknown names") {
        more["outt"] = out;
        CHECK_THAT(refusal(), has_text("did you mean 'out'?"));
    }
}

TEST_CASE("empty arrays need no data") {
    const Function function = load_kernel(copying, R"(split_iname("i", 8, outer_tag="g.0", inner_tag="l.0"))");
    CHECK_NOTHROW(function({{"a", floats(nullptr, 0)}, {"out", floats(nullptr, 0)}}, {.device = Device::Emu}));
}

TEST_CASE("vectors adapt to the alignment of each call") {
    const Function function = load_kernel(copying, R"(split_iname("i", 4, outer_tag="g.0", inner_tag="vec"))");
    for (const std::size_t start : {0, 1}) {
        alignas(16) std::array<float, 9> a = {1, 2, 3, 4, 5, 6, 7, 8, 9};
        alignas(16) std::array<float, 8> out = {};
        function({{"a", floats(&a[start], 8)}, {"out", floats(out.data(), 8)}}, {.device = Device::Emu});
        CHECK(std::equal(out.begin(), out.end(), &a[start]));
    }
}

TEST_CASE("offsets have 64 bits when the sizes need them") {
    const Function function = load_kernel("domain { [i, j] : 0 <= i, j < n }\narg out : u8[n, n]\nout[i, j] = 1");
    const auto cuda_for = [&](std::int64_t n) { return function.compile({.parameters = {{"n", n}}}); };
    CHECK_THAT(cuda_for(1000), has_text("for (int i"));
    CHECK_THAT(cuda_for(100'000), has_text("for (long long i"));
}

TEST_CASE("an iname is i64 when it is too large for i32") {
    const Function function = load_kernel("domain { [i] : n <= i < n + 2 }\nout[i - n] = i");
    CHECK(run(function).at("out").type == Type::I32);
    CHECK(run(function, {}, {{"n", std::int64_t{2147483647}}}).at("out").values == Values{2147483647, 2147483648});
}

TEST_CASE("a call uses the first schedule that fits it") {
    const Function function = load_text("kernel k\n" + copying + R"(
        end
        schedule eight for k
            fix_parameters(n=8)
        end
        schedule small for k
            let threads = pow2_ceil(n)
            when threads <= 32
            split_iname("i", threads, inner_tag="l.0")
        end
        schedule even for k
            assume("n mod 2 = 0")
        end
        schedule rest for k
        end
        schedule broken for k
            tag_inames("nothing:g.0")
        end)");
    const auto choice = [&](std::int64_t n) { return function.schedule_for({{"n", n}}); };
    CHECK(choice(8) == "eight");
    CHECK(choice(9) == "small");
    CHECK(choice(34) == "even");
    CHECK(choice(35) == "rest");
    CHECK(function.compile() == function.with_schedule("rest").compile());
    CHECK_THAT(refusal_of([&] {
                   function.with_schedule("eight").schedule_for({{"n", std::int64_t{9}}});
               }),
               has_text("'n' is fixed at 8, but here it is 9"));
    CHECK_THAT(refusal_of([&] { function.with_schedule("broken").compile(); }), has_text("no iname 'nothing'"));
}

}  // namespace
}  // namespace polyc::test
