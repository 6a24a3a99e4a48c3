#include "support/kernels.h"

namespace polyc::test {
namespace {

const std::string doubling = over_i + "arg a : f32[n]\nout[i] = 2 * a[i]";

std::vector<std::string> tagged_inames(const Kernel& kernel) {
    std::vector<std::string> inames;
    for (const auto& iname : kernel.inames()) inames.push_back(iname.name + ":" + iname.tag);
    return inames;
}

TEST_CASE("a kernel is built, transformed and compiled in C++") {
    auto k = polyc::make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2*a[i]");
    k = polyc::add_dtypes(k, {{"a", "f32"}});
    k = polyc::split_iname(k, "i", 128);
    k = polyc::tag_inames(k, {{"i_outer", "g.0"}, {"i_inner", "l.0"}});
    CHECK_THAT(polyc::generate_cuda(k), has_text("threadIdx.x"));
    CHECK(run(Function(k), {{"a", {Type::F32, {1, 2, 3, 4}}}}).at("out").values == Values{2, 4, 6, 8});
}

TEST_CASE("C++ can fuse in batches") {
    using Tags = std::vector<std::string>;
    const Kernel two = make_kernel("{ [i, j] : 0 <= i, j < n }", "x[i] = 1\ny[j] = 2");
    CHECK(tagged_inames(rename_inames_in_batch(two, {{"i", "j"}})) == Tags{"i:"});
}

TEST_CASE("a transform leaves its argument as it was") {
    const Kernel kernel = make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2*a[i]");
    const std::string before = kernel.to_string();
    const Kernel changed =
        fix_parameters(add_prefetch(unroll(kernel, "i", 4), "a", "i_inner"), {{"n", std::int64_t{8}}});
    CHECK_THROWS_AS(split_iname(kernel, "i", 2, {.inner_tag = "wrong"}), Error);
    CHECK(kernel.to_string() == before);
    CHECK(tagged_inames(changed) == std::vector<std::string>{"a_dim_0:", "i_inner:unr", "i_outer:"});
}

TEST_CASE("a kernel can be inspected") {
    const Kernel kernel = add_dtypes(
        make_kernel("{ [i] : 0 <= i < n }", "<> t = a[i] {id=load}\nout[i] = t * t {id=store}", {.name = "squares"}),
        {{"a", "f16"}});
    CHECK(kernel.name() == "squares");
    const auto instructions = kernel.instructions();
    REQUIRE(instructions.size() == 2);
    CHECK(instructions[1].text == "out[i] = t * t");
    CHECK(instructions[1].depends_on == std::vector<std::string>{"load"});
    CHECK(instructions[1].inames == std::vector<std::string>{"i"});
    const auto arguments = kernel.arguments();
    REQUIRE(arguments.size() == 3);
    CHECK((arguments[0].name == "a" && arguments[0].is_read && !arguments[0].is_written));
    CHECK((arguments[1].name == "out" && arguments[1].is_written && arguments[1].type == Type::F32));
    CHECK((arguments[2].name == "n" && arguments[2].is_size));
}

TEST_CASE("C++ and a schedule give the same CUDA") {
    const std::string lines =
        "arg a : f32[n, m]\narg x : f32[m]\nsquare(c) := x[c] * x[c]\ny[i] = sum(j, a[i, j] * square(j))";
    const std::string domain = "{ [i, j] : 0 <= i < n and 0 <= j < m }";
    Kernel k = make_kernel(domain, lines, {.name = "k"});
    k = assume(k, "m mod 8 = 0");
    k = split_iname(k, "i", 8, {.outer_tag = "g.0", .inner_tag = "l.0"});
    k = split_iname(k, "j", 8, {.slabs = {0, 1}});
    k = precompute(k, "square", "j_inner",
                   {.precompute_outer_inames = Names("i_outer, j_outer"), .default_tag = "l.0"});
    k = add_prefetch(k, "a", {"i_inner", "j_inner"}, {.default_tag = "l.auto"});
    CHECK(generate_cuda(k) == cuda_of("domain " + domain + "\n" + lines, R"(
        assume("m mod 8 = 0")
        split_iname("i", 8, outer_tag="g.0", inner_tag="l.0")
        split_iname("j", 8, slabs=(0, 1))
        precompute("square", "j_inner", precompute_outer_inames="i_outer, j_outer", default_tag="l.0")
        add_prefetch("a", ["i_inner", "j_inner"], default_tag="l.auto"))"));
}

TEST_CASE("a user's own transform gets the same check") {
    const auto tile = [](Kernel kernel) {
        for (const auto& iname : kernel.inames()) kernel = split_iname(kernel, iname.name, 2);
        return prioritize_loops(kernel, "i_outer, j_outer, i_inner, j_inner");
    };
    const auto stencil = [](const std::string& source) {
        return make_kernel("{ [i, j] : 0 < i, j < 7 }", "arg a : f32[8, 8]\na[i, j] = " + source);
    };
    CHECK(refusal_of([&] { generate_cuda(tile(stencil("a[i - 1, j - 1]"))); }) == "accepted");
    CHECK_THAT(refusal_of([&] { generate_cuda(tile(stencil("a[i - 1, j + 1]"))); }),
               has_text("changes the order of accesses to 'a'"));
}

TEST_CASE("arguments have all of Python's spellings") {
    const std::string split = "split_iname('i', 4)\n";
    const std::string expected = cuda_of(doubling, split + R"(tag_inames("i_outer:g.0, i_inner:l.0"))");
    for (const char* call : {R"(tag_inames({"i_outer": "g.0", "i_inner": "l.0",}))",
                             R"(tag_inames([("i_outer", "g.0"), ("i_inner", "l.0")]))",
                             R"(tag_inames(iname_to_tag=["*outer:g.0", "*inner:l.0"]))",
                             R"(tag_inames(dict(i_outer="g.0", i_inner="l.0")))",
                             R"(tag_inames("i_outer:g.0, i_inner:l.0, j:l.1", ignore_nonexistent=True))",
                             "tag_inames('i_inner:unr')\ntag_inames('i_outer:g.0, i_inner:l.0', force=True)"})
        CHECK(cuda_of(doubling, split + call) == expected);
    const std::string fetched = cuda_of(doubling, split + "add_prefetch('a', 'i_inner')");
    for (const std::string sweep :
         {"['i_inner']", "('i_inner',)", "{'i_inner'}", "sweep_inames='i_inner', within=None"})
        CHECK(cuda_of(doubling, split + "add_prefetch('a', " + sweep + ")") == fetched);
}

TEST_CASE("a schedule can name the copies that it adds") {
    const Function function =
        load_kernel(over_i + "arg a : f32[n]\nf(x) := 2 * a[x]\nout[i] = f(i)",
                    "precompute('f', compute_insn_id='twice')\nadd_prefetch('a', prefetch_insn_id='load')");
    CHECK_THAT(function.compile({.emit = Emit::Kernel}), has_text("{id=twice, dep=load}"));
    CHECK_THAT(refusal_of(doubling, "add_prefetch('a', prefetch_insn_id='insn')"), has_text("has the id 'insn'"));
}

TEST_CASE("mistakes in a schedule are explained") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"split_inames('i', 2)", "did you mean 'split_iname'?"},
        {"split_iname('i', 2, iner_tag='unr')", "did you mean 'inner_tag'?"},
        {"split_iname('i', 0)", "test.knl:7:1: error: cannot split 'i' by 0"},
        {"split_iname(i, 2)", "a call takes names as strings"},
        {"split_iname(k, 'i', 2)", "leaves out its first argument"},
        {"k = split_iname('i', 2)", "leave the kernel out"},
        {"split_iname('i', 2, within='id:isnn')", "no instruction matches 'id:isnn'"},
        {"untag_inames('i', 'unr')", "does not support 'tag_type'"},
        {"split_iname('i', 2)\ntag_inames('i:g.0')", "'i' was split into i_outer, i_inner"},
        {"tag_inames('i:g0')", "did you mean 'g.0'?"},
        {"tag_inames('i:for')\ntag_inames('i:g.0')", "'i' is already tagged for"},
        {"tag_inames('i:l.0')", "the size of a block must be a constant"},
        {"split_iname('i', 2048, inner_tag='l.0')", "at most 1024 threads"},
        {"unroll('i', 100000000)", "more than 65536 statements"},
        {"fix_parameters(n=4.5)", "'n' must be an integer"},
        {"assume('n > 8')\nfix_parameters(n=4)", "'n = 4' contradicts 'n > 8'"},
    };
    for (const auto& [schedule, explanation] : cases) CHECK_THAT(refusal_of(doubling, schedule), has_text(explanation));
}

TEST_CASE("distribute names its levels, and assumes that a loop fits them") {
    const Kernel kernel = make_kernel("{ [i] : 0 <= i < n }", "out[i] = i");
    const Kernel spread = distribute(kernel, "i", {{2, "g.0"}, {1, "unr"}, {2, "l.0"}, {2, "vec"}});
    CHECK(tagged_inames(spread) == std::vector<std::string>{"i_block:g.0", "i_lane:vec", "i_step:unr", "i_thread:l.0"});
    CHECK(run(Function(spread), {}, {{"n", std::int64_t{7}}}).at("out").values == Values{0, 1, 2, 3, 4, 5, 6});
    CHECK_FALSE(Function(spread).accepts({{"n", std::int64_t{9}}}));
}

}  // namespace
}  // namespace polyc::test
