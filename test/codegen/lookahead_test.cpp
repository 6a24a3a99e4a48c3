// prefetch_to_cache. `emu` reports a prefetch that leaves its array, so each run checks that too.

#include "support/kernels.h"

using namespace polyc::test;

namespace {

const std::string by_warps = "split_iname('i', 32, outer_tag='g.0', inner_tag='l.0')\n";
const std::string doubling = over_i + "arg a : f32[n]\nout[i] = 2 * a[i]";

}  // namespace

TEST_CASE("the distance in bytes becomes one in blocks", "[codegen]") {
    const std::string text = cuda_of(doubling, by_warps + "prefetch_to_cache('a', distance=1280)");
    CHECK(has(text, "polyc::look_ahead<10, 1>"));
    CHECK(has(text, "polyc::prefetch(&a[32 * i_outer], "));
    CHECK(text.find("polyc::look_ahead<") < text.find("!polyc::await_previous_launch"));
    CHECK_FALSE(has(cuda_of(doubling, by_warps), "prefetch"));
}

TEST_CASE("prefetches stay inside the array at the edges of a grid with three axes", "[codegen]") {
    const polyc::Function stencil = load_kernel(
        "domain { [i, j, k] : 1 <= i, j, k < n - 1 }\narg a : i32[n, n, n]\narg out : i32[n, n, n]\n"
        "out[i, j, k] = a[i - 1, j, k] + a[i, j + 1, k] + a[i, j, k - 1] + a[i, j, k + 1]",
        "split_iname('i', 2, outer_tag='g.2')\nsplit_iname('j', 3, outer_tag='g.1', inner_tag='l.1')\n"
        "split_iname('k', 4, outer_tag='g.0', inner_tag='l.0')\nprefetch_to_cache('a', distance=1500)");
    CHECK(has(stencil.compile(), "polyc::prefetch(&a["));
    for (const std::int64_t n : {3, 8, 11}) {
        const Cells ones{polyc::Type::I32, Values(n * n * n, 1), {n, n, n}};
        CHECK(run(stencil, {{"a", ones}}, {{"n", n}}).at("out").values[n * n + n + 1] == 4);
    }
}

TEST_CASE("what cannot be prefetched is refused", "[codegen]") {
    CHECK(has(refusal_of(doubling, "prefetch_to_cache('a')"), "not bounded by a constant"));
    CHECK(has(refusal_of(doubling, by_warps + "prefetch_to_cache('n')"), "there is no array argument 'n'"));
    CHECK(has(refusal_of(doubling, by_warps + "prefetch_to_cache('a', distance=0)"), "from 1 to 2**30"));
    const std::string gather = over_i + "arg a : f32[m]\narg p : i32[n]\nout[i] = a[p[i]]";
    CHECK(has(refusal_of(gather, by_warps + "prefetch_to_cache('p, a')"), "'a' cannot be prefetched"));
}
