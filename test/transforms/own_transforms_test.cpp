// Inspecting a kernel, and changing it with `map_instructions`.

#include <polyc/builder.h>

#include "support/kernels.h"

namespace polyc::test {
namespace {

using Texts = std::vector<std::string>;

Kernel row_sums() {
    return make_kernel("{ [i, k] : 0 <= i < n and 1 <= k < 4 }",
                       "<> total = sum(k, i * k) {id=add, tags=heavy}\nout[i] = total {id=store}");
}

std::string outline(const std::vector<LoopTreeNode>& nodes) {
    std::string text;
    for (const auto& node : nodes)
        text += (text.empty() ? "" : " ") +
                (node.iname.empty() ? node.instruction : node.iname + "(" + outline(node.body) + ")");
    return text;
}

Kernel with_loops(const Kernel& kernel, const std::string& match, const std::string& map) {
    return map_instructions(kernel, match, [&](const InstructionInfo&) { return InstructionChange{.loops = map}; });
}

std::string verdict(const Kernel& kernel) {
    return refusal_of([&] { generate_cuda(kernel); });
}

TEST_CASE("C++ makes kernels in sequence, from a formula and for a copy") {
    const Kernel steps =
        make_kernel("{ [i] : 0 <= i < n }", "out[i] = i\nout[i] = 2 * out[i]", {.seq_dependencies = true});
    CHECK(run_on(Device::Ref, Function(steps)).at("out").values == Values{0, 2, 4, 6});
    CHECK(make_copy_kernel("f, f").instructions().at(0).inames == Texts{"i1", "i0"});
    const Kernel split =
        split_array_dim(make_einsum("ij,j->i", "a, x"), {{"a", 0}}, 4, {.split_kwargs = {.inner_tag = "unr"}});
    CHECK(has(split.to_string(), "tag i_inner : unr"));
}

TEST_CASE("inames have their ranges, and instructions their tags and variables") {
    const Kernel kernel = row_sums();
    const auto inames = kernel.inames();
    REQUIRE(inames.size() == 2);
    CHECK((inames[0].first == 0 && !inames[0].last));
    CHECK((inames[1].first == 1 && inames[1].last == 3));
    const InstructionInfo store = kernel.instructions().back();
    CHECK(store.reads == Texts{"total"});
    CHECK(store.writes == Texts{"out"});
    CHECK(kernel.instructions().at(3).tags == Texts{"heavy"});
    CHECK(kernel.find_instructions("not tag:heavy") == Texts{"store"});
    CHECK(kernel.find_instructions("id:none").empty());
}

TEST_CASE("the loop tree follows the schedule") {
    const Kernel kernel = make_kernel("{ [i, j] : 0 <= i, j < 8 }", "x[i] = i {id=row}\ny[i, j] = x[i] {id=cell}");
    CHECK(outline(kernel.loop_tree()) == "i(row j(cell))");
    CHECK(outline(tag_inames(kernel, "i:g.0").loop_tree()) == "row j(cell)");
    CHECK(outline(duplicate_inames(kernel, "i", "id:row", {.suffix = "_own"}).loop_tree()) == "i_own(row) i(j(cell))");
}

TEST_CASE("a change of loops is checked") {
    const Kernel kernel = make_kernel("{ [i] : 1 <= i < n }", "arg out : i32[n]\nout[i] = out[i - 1] + i");
    CHECK_THAT(verdict(with_loops(kernel, "", "{ [i] -> [back] : back = -i }")), has_text("changes the order"));
    const Kernel shifted = with_loops(kernel, "", "{ [i] -> [from_zero] : from_zero = i - 1 }");
    CHECK(run(Function(shifted)).at("out").values == Values{0, 1, 3, 6});
}

TEST_CASE("a reduction's steps can be moved, and are checked") {
    const Kernel backward = with_loops(row_sums(), "", "{ [i] -> [back] : back = -i }");
    CHECK(run(Function(backward)).at("out").values == Values{0, 6, 12, 18});
    const Kernel parted = with_loops(row_sums(), "id:store", "{ [i] -> [later] : later = i }");
    CHECK_THAT(verdict(parted), has_text("'total' would be overwritten"));
}

TEST_CASE("a change of dependencies is checked") {
    const Kernel kernel = make_kernel("{ [i] : 0 <= i < n }", "x[i] = i {id=first}\nout[i] = x[i] {id=second}");
    const auto waits_for = [](const Texts& first, const Texts& second) {
        return [=](const InstructionInfo& one) {
            return InstructionChange{.depends_on = one.id == "first" ? first : second};
        };
    };
    CHECK_THAT(verdict(map_instructions(kernel, "", waits_for({"second"}, {}))),
               has_text("changes the order of accesses to 'x'"));
    CHECK_THAT(refusal_of([&] { map_instructions(kernel, "", waits_for({"secnod"}, {})); }),
               has_text("did you mean 'second'?"));
    CHECK_THAT(refusal_of([&] { map_instructions(kernel, "", waits_for({"second"}, {"first"})); }), has_text("cycle"));
}

TEST_CASE("options in C++ give the same CUDA as in a schedule") {
    const std::string domain = "{ [i, j, k] : 0 <= i < n and 0 <= j, k < 8 }";
    const std::string lines =
        "arg a : f32[n, 8]\narg b : f32[8, 8]\narg c : f32[n, 8]\nc[i, j] = c[i, j] + exp(a[i, k]) * b[k, j]";
    Kernel k = make_kernel(domain, lines, {.name = "k"});
    k = extract_subst(k, "grown", "exp(a[r, s])", "r, s");
    k = chunk_iname(k, "i", 3, {.outer_tag = "g.0"});
    k = rename_iname(k, "j", "col");
    k = split_iname(k, "col", 4, {.inner_tag = "l.0"});
    k = precompute(k, "grown", "k", {.storage_axis_to_tag = {{"s", "l.auto"}}, .compute_insn_id = "grow"});
    k = buffer_array(k, "c", "col_outer",
                     {.init_expression = "0", .store_expression = "base + buffer", .default_tag = "unr"});
    k = add_prefetch(k, "b", "k, col_outer, col_inner", {.default_tag = "l.auto"});
    k = add_padding(k, "b_fetch", 0, 36);
    CHECK(generate_cuda(k) == cuda_of("domain " + domain + "\n" + lines, R"x(
        extract_subst("grown", "exp(a[r, s])", "r, s")
        chunk_iname("i", 3, outer_tag="g.0")
        rename_iname("j", "col")
        split_iname("col", 4, inner_tag="l.0")
        precompute("grown", "k", storage_axis_to_tag={"s": "l.auto"}, compute_insn_id="grow")
        buffer_array("c", "col_outer", init_expression="0", store_expression="base + buffer", default_tag="unr")
        add_prefetch("b", "k, col_outer, col_inner", default_tag="l.auto")
        add_padding("b_fetch", 0, 36))x"));
}

TEST_CASE("a kernel can be batched and its arguments renamed") {
    Kernel k = make_kernel("{ [i] : 0 <= i < n }", "arg a : i32[n]\narg s : i32\nout[i] = s * a[i]");
    k = tag_inames(rename_argument(to_batched(k, "2", "s, out"), "s", "scale"), "ibatch:g.0");
    CHECK(run(Function(k), {{"a", {Type::I32, {1, 2, 3, 4}}}, {"scale", {Type::I32, {1, 10}}}}).at("out").values ==
          Values{1, 2, 3, 4, 10, 20, 30, 40});
}

TEST_CASE("a schedule that changes the signature is used only on its own") {
    const Function both = load_text("kernel k\n" + over_i + R"(out[i] = i
        end
        schedule renamed for k
            rename_argument("out", "result")
        end
        schedule plain for k
        end)");
    CHECK(both.schedule_for({{"n", std::int64_t{4}}}) == "plain");
    const Function renamed = both.with_schedule("renamed");
    CHECK(run(renamed).at("result").values == Values{0, 1, 2, 3});
    CHECK(run(renamed.with_schedule("none")).contains("out"));
}

}  // namespace
}  // namespace polyc::test
