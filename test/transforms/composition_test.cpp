// The C++ interface to reductions and composition. test/python has the cases in depth.

#include "support/kernels.h"

using namespace polyc;
using namespace polyc::test;

namespace {

const std::string line = "{ [i] : 0 <= i < n }";

Values out_after(const Kernel& kernel) {
    return run(Function(kernel)).at("out").values;
}

}  // namespace

TEST_CASE("reductions are split and scanned from C++", "[composition]") {
    const Kernel sums = make_kernel("{ [i, j] : 0 <= i < n and 0 <= j <= i }", "out[i] = sum(j, j + 1)");
    const Values expected = {1, 3, 6, 10};
    const Kernel threaded = split_iname(sums, "j", 2, {.inner_tag = "l.0"});
    CHECK(out_after(split_reduction_inward(threaded, "j_inner")) == expected);
    CHECK(out_after(split_reduction_outward(threaded, "j_inner")) == expected);
    CHECK(out_after(realize_reduction(tag_inames(threaded, "j_outer:g.0"))) == expected);
    CHECK(out_after(realize_reduction(split_iname(sums, "i", 2, {.inner_tag = "l.0"}), {.force_scan = true})) ==
          expected);
}

TEST_CASE("kernels are merged and fused from C++", "[composition]") {
    const Kernel count = make_kernel(line, "t[i] = i + 1", {.name = "count"});
    const Kernel square = make_kernel(line, "out[i] = t[i] * t[i]", {.name = "square"});
    const Kernel caller = make_kernel(line, "[i]: <> c[i] = count()\n[i]: out[i] = square([i]: c[i])");
    const Values expected = {1, 4, 9, 16};
    CHECK(out_after(inline_callable_kernel(merge({caller, count, square}), "count")) == expected);
    CHECK(out_after(fuse_kernels({square, count}, {.data_flow = {{"t", 1, 0}}})) == expected);
    CHECK(refusal_of([&] { generate_cuda(caller); }).find("needs the kernel 'count'") != std::string::npos);
    CHECK(refusal_of([&] { inline_callable_kernel(count, "square"); }).find("calls no kernel") != std::string::npos);
}
