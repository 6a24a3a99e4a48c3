#include "support/kernels.h"

namespace polyc::test {
namespace {

const std::string in_blocks = R"(split_iname("i", 2, outer_tag="g.0", inner_tag="l.0"))";

TEST_CASE("a race names the schedule's line, the array and two iterations") {
    const std::string refusal = refusal_of(over_i + "arg a : i32[n + 1]\na[i + 1] = a[i]", in_blocks);
    CHECK_THAT(refusal,
               has_text("test.knl:7:1: error: blocks race on 'a': iteration i=2 reads a[2], which iteration i=1"));
    CHECK_THAT(refusal, has_text("test.knl:4:12: note: this reads it"));
    CHECK_THAT(refusal, has_text("help: leave 'i_outer' a sequential loop"));
}

TEST_CASE("the check is exact where subscripts are affine") {
    const std::string array = over_i + "arg a : i32[2 * n]\n";
    CHECK(refusal_of(array + "a[2 * i] = a[2 * n - 1 - 2 * i]", in_blocks) == "accepted");
    CHECK(refusal_of(array + "a[i] = a[n + i]", in_blocks) == "accepted");
    CHECK_THAT(refusal_of(array + "a[i] = a[n + i - 1]", in_blocks), has_text("race on 'a'"));
}

TEST_CASE("interleaving and copies may not reorder accesses") {
    const std::string chain = over_i + "arg a : i32[n + 1]\n<> t = a[i] {id=read, dep=*}\na[i + 1] = t + 1 {dep=read}";
    CHECK(refusal_of(chain, R"(unroll("i", 2))") == "accepted");
    CHECK_THAT(refusal_of(chain, R"(split_iname("i", 2, inner_tag="ilp"))"),
               has_text("changes the order of accesses to 'a'"));
    CHECK_THAT(refusal_of(chain, "split_iname('i', 2)\nadd_prefetch('a', 'i_inner')"), has_text("stale values of 'a'"));
}

TEST_CASE("a temporary goes where its readers can reach it") {
    const auto reversal = [](const std::string& space) {
        return "domain { [i, j] : 0 <= i, j < 4 }\ntemp t : i32[4] " + space + "\nt[i] = i\nout[j] = t[3 - j]";
    };
    const std::string threads = R"(tag_inames("i:l.0, j:l.0"))";
    CHECK(out_of(reversal(""), threads) == Values{3, 2, 1, 0});
    CHECK_THAT(cuda_of(reversal(""), threads), has_text("__shared__"));
    CHECK(out_of(reversal("global"), threads) == Values{3, 2, 1, 0});
    CHECK_THAT(refusal_of(reversal("private"), threads), has_text("'t' is in private memory"));
}

TEST_CASE("blocks wait for each other only at a gbarrier") {
    const std::string first = "domain { [i, j] : 0 <= i, j < n }\n<> t[i] = i {id=fill}\n";
    const std::string blocks = R"(tag_inames("i:g.0, j:g.0"))";
    CHECK(out_of(first + "... gbarrier {id=wait, dep=fill}\nout[j] = t[n - 1 - j] {dep=wait}", blocks) ==
          Values{3, 2, 1, 0});
    CHECK_THAT(refusal_of(first + "out[j] = t[n - 1 - j]", blocks), has_text("gbarrier"));
}

TEST_CASE("a global write that uses no thread axis happens once") {
    const std::string body = over_ij + "arg out : i32[n]\nout[i] = out[i] + sum(j, i + j)\nother[i, j] = out[i]";
    CHECK(out_of(body, R"(tag_inames("i:g.0, j:l.0"))") == Values{3, 6, 9, 12});
    CHECK_THAT(refusal_of(body, R"(tag_inames("j:g.0"))"), has_text("block"));
}

TEST_CASE("a scatter needs a promise, which emu tests") {
    const std::string scatter = over_i + "arg place : i32[n]\narg out : i32[n]\nout[place[i]] = i + 1";
    CHECK_THAT(refusal_of(scatter, in_blocks), has_text("assume_distinct(\"out\""));
    const Function promised = load_kernel(scatter, "assume_distinct('out', 'i')\n" + in_blocks);
    CHECK(run(promised, {{"place", {Type::I32, {2, 0, 3, 1}}}}).at("out").values == Values{2, 4, 1, 3});
    CHECK_THAT(refusal_of([&] {
                   run_on(Device::Emu, promised, {{"place", {Type::I32, {0, 0, 1, 2}}}});
               }),
               has_text("assume_distinct does not hold"));
}

TEST_CASE("a promise covers only its own loop") {
    const std::string scatter = over_ij + "arg place : i32[n, 3]\narg out : i32[n]\nout[place[i, j]] = j";
    const std::string promise = "assume_distinct('out', 'i')\n";
    CHECK(refusal_of(scatter, promise + "tag_inames('i:g.0')") == "accepted");
    CHECK_THAT(refusal_of(scatter, promise + "tag_inames('j:l.0')"), has_text("threads race on 'out'"));
}

TEST_CASE("ref and emu report what depends on data") {
    const Device device = GENERATE(Device::Ref, Device::Emu);
    const Function gather = load_kernel(over_i + "arg a : i32[n]\nout[i] = a[a[i]] // a[0]");
    const auto refusal_for = [&](const Values& a) {
        return refusal_of([&] { run_on(device, gather, {{"a", {Type::I32, a}}}); });
    };
    CHECK(refusal_for({1, 2, 3, 0}) == "accepted");
    CHECK_THAT(refusal_for({1, 2, 4, 0}), has_text("'a'"));
    CHECK_THAT(refusal_for({0, 1, 2, 3}), has_text("by zero"));
}

}  // namespace
}  // namespace polyc::test
