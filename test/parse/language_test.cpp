#include "support/kernels.h"

namespace polyc::test {
namespace {

std::string warnings_of(const std::string& body) {
    return render(load_kernel(body).kernel().warnings());
}

TEST_CASE("loops nest as the for blocks say, and else as the domain lists them") {
    const std::string count = "<> t = 0 {id=start}\n";
    const std::string step = "t = t + 1 {id=step, dep=start, inames=i:j}\nout[i, j] = t {dep=step}\n";
    const std::string square = "domain { [j, i] : 0 <= i, j < 2 }\n";
    CHECK(out_of(square + count + step) == Values{1, 3, 2, 4});
    CHECK(out_of(square + count + "for i, j\n" + step + "end") == Values{1, 2, 3, 4});
}

TEST_CASE("a scalar's loop goes outside the loops of its readers") {
    const std::string domain = "domain { [j, i] : 0 <= i, j < 2 }\n<> t = 10 * i\n";
    SECTION("around a for block") {
        CHECK(out_of(domain + "for j\nout[i, j] = t + j\nend") == Values{0, 1, 10, 11});
    }
    SECTION("when other instructions use the inner iname") {
        CHECK(out_of(domain + "out[i, j] = t + j\nother[j] = 1") == Values{0, 1, 10, 11});
    }
}

TEST_CASE("a reduction runs in the loop of a scalar that it reads") {
    const std::string body = over_ij + "<> t = 10 * i + j\nout[i] = sum(j, t) + 100 * max(j, t)";
    CHECK(out_of(body) == Values{203, 1233, 2263, 3293});
    CHECK(out_of(body, R"(tag_inames("i:g.0, j:l.0"))") == Values{203, 1233, 2263, 3293});
}

TEST_CASE("a scalar that cannot reach its reader is refused") {
    CHECK_THAT(refusal_of(over_ij + "<> s = i\n<> t = j\nout[i, j] = s + t"), has_text("'t' has a value for each 'j'"));
    CHECK_THAT(refusal_of(over_i + "<> e = exp(i)\n<> total = sum(i, e)\nout[i] = e / total"),
               has_text("make it a rule, with 'e := ...'"));
}

TEST_CASE("each reduction is a loop of its own") {
    CHECK(out_of(over_i + "out[i] = i + sum(i, i) + sum(i, sum(i, 1))") == Values{22, 23, 24, 25});
    CHECK(out_of(over_i + "<> t[i] = i\nout = sum(i, i * t[n - 1 - i])") == Values{4});
}

TEST_CASE("a rule's reduction does not capture an argument's iname") {
    const std::string rule = over_ij + "row(r) := sum(j, 10 * r + j)\n";
    CHECK(out_of(rule + "out = sum(i, row(i)) + row(sum(j, 0 * j))") == Values{195});
    CHECK_THAT(refusal_of(rule + "out = sum(j, row(j))"), has_text("the rule 'row' reduces over 'j'"));
}

TEST_CASE("dependencies order the instructions") {
    CHECK(out_of(over_i + "out[i] = t + 1\n<> t = i") == Values{1, 2, 3, 4});
    CHECK(out_of(over_i + "a[i] = 5 {dep=read}\nout[i] = a[i] + i {id=read, dep=*}\narg a : i32[n]") ==
          Values{0, 1, 2, 3});
    CHECK(out_of("out = 2 * out {dep=set*}\nwith {id_prefix=set}\nout = 3\nend") == Values{6});
    CHECK_THAT(refusal_of(over_i + "out[i] = 1\nout[i + 1] = 2"), has_text("nothing says which"));
}

TEST_CASE("a condition is tested once, before its arms") {
    CHECK(out_of(over_i + R"(
        for i
            <> flag = i % 2 {id=set}
            if flag
                flag = 0 {id=clear, dep=set}
                out[i] = 1 {dep=clear}
            elif i == 0
                out[i] = 2 {dep=set}
            else
                out[i] = 3 {dep=set}
            end
        end)") == Values{2, 1, 3, 1});
}

TEST_CASE("the option if= guards an instruction or a block") {
    CHECK(out_of(over_i + "with {if=i > 0}\nout[i] = 7 {if=i != 2:i < 9, priority=1}\nend") == Values{0, 7, 0, 7});
}

TEST_CASE("domains take isl's notation") {
    const auto points = [](const std::string& set) {
        return run_on(Device::Ref, load_kernel("domain " + set + "\narg out : i32[6]\nout[i] = 1")).at("out").values;
    };
    CHECK(points("[n] -> { S[i] : 0 <= 2i < 6 }") == Values{1, 1, 1, 0, 0, 0});
    CHECK(points("{ [i] : exists (e : i = 2e + 1 and 0 <= e < 3) }") == Values{0, 1, 0, 1, 0, 1});
    CHECK(points("{ [i] : i = 0; [i] : 3 <= i < min(5, 9) }") == Values{1, 0, 0, 1, 1, 0});
    CHECK(points("{ [i] : 0 <= i <= floor(11 / 2) and not i mod 3 = 1 }") == Values{1, 0, 1, 1, 0, 1});
}

TEST_CASE("a projection that drops points is warned of") {
    const std::string triangle = "domain { [i, j] : 0 <= i < n and 0 <= j < i }\nout[i] = 1";
    CHECK(out_of(triangle) == Values{0, 1, 1, 1});
    CHECK_THAT(warnings_of(triangle), has_text("does not run at i=0"));
    CHECK(warnings_of(over_i + "domain { [j] : 0 <= j < i }\nout[i] = 1").empty());
}

TEST_CASE("likely slips are warned of") {
    CHECK_THAT(warnings_of(over_i + "out[i] = min(i, n - 1)"), has_text("use minimum(a, b)"));
    CHECK_THAT(warnings_of("domain { [i] : 0 <= i < n, i mod 2 = 0 }\nout[i] = 1"), has_text("empty at every size"));
    CHECK(warnings_of(over_i + "<> t = i\nout = min(i, t)").empty());
}

TEST_CASE("any identifier is a name") {
    std::string body = "domain { [int] : 0 <= int < 1 }\n";
    std::string total = "0";
    for (const std::string name :
         {"domain", "assume", "arg",  "temp", "const", "type", "kernel",    "schedule", "end", "for",
          "if",     "else",   "with", "not",  "and",   "sum",  "threadIdx", "polyc",    "__x", "größe"}) {
        body += name + "[int] = 1\n";
        total += " + " + name + "[int]";
    }
    CHECK(out_of(body + "out[int] = not[int] - 1 + " + total) == Values{20});
}

TEST_CASE("a table holds constant expressions, flat or nested") {
    CHECK(out_of(over_ij + "const c : f32[2, 3] = [[1 / 4 * 2, -1, 2**3], [0, 0, inf]]\nout[j] = c[0, j]") ==
          Values{0.5, -1, 8});
}

TEST_CASE("a file may be saved in any usual way") {
    const std::string plain = "kernel k\n    domain { [i] : 0 <= i < n }\n    out[i] = (i +\n 1)\nend\n";
    const std::string odd =
        "\xef\xbb\xbf# größe\r\nkernel k\r\n\tdomain { [i] : 0 <= i < n }\r\tout[i] = (i + # é\r\n 1)\r\nend";
    CHECK(load_text(odd).compile() == load_text(plain).compile());
    CHECK_THAT(refusal_of([] { load_text("\xff\xfek"); }), has_text("UTF-16"));
}

TEST_CASE("a refusal has a place, a caret and a fix") {
    CHECK(refusal_of(over_i + "out[i] = sqr(i)") ==
          "test.knl:3:10: error: there is no function or rule 'sqr'\n"
          "    3 | out[i] = sqr(i)\n"
          "      |          ^~~~~~\n"
          "      = help: did you mean 'sqrt'?");
}

TEST_CASE("mistakes in a kernel are explained") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"out[i] = (1", "3:10: error: this '(' is never closed"},
        {"for i\nout[i] = 1", "'kernel' has no 'end'"},
        {"out[i] += 1", "write 'a = a + b'"},
        {"out[i][0] = 1", "one pair of brackets"},
        {"out[i] = i > 1 ? 1 : 2", "a if condition else b"},
        {"out[i] = np.exp(i)", "no prefix"},
        {"out[i] = 1 // the first", "a comment starts with '#'"},
        {"for i in range(n)\nend", "'for' takes only inames"},
        {"if i == 0\nelse if i == 1\nend", "write 'elif'"},
        {"asume n > 0", "did you mean 'assume'?"},
        {"<> total = 1\nout[i] = totl", "did you mean 'total'?"},
        {"out[i] = true", "True and False"},
        {"arg out : F32[n]", "did you mean 'f32'?"},
        {"arg out : i32[n]\nout[j] = 1", "no domain lists 'j' as an iname"},
        {"out[i] = 1 {id=first}\n... nop {dep=frist}", "did you mean 'first'?"},
        {"out[i] = max(i + 1, 2)", "use maximum(a, b)"},
        {"out[i] = out[i, 0]", "takes 1 subscript, not 2"},
        {"out[i / 2] = 1", "'//' divides integers"},
        {"f(x) := f(x)\nout[i] = f(i)", "the rule 'f' uses itself"},
        {"const c : u8[1] = [256]", "not of the type of 'c'"},
        {"assume n > 3\nassume n < 2", "no value of the parameters meets 'n < 2'"},
        {"domain { [j] : 0 <= j < n * n }", "'n * n' is not affine"},
        {"domain { [j] : 0 <= j }\nout[j] = 1", "'j' has no upper bound"},
        {"arg a : i32[n]\nout[i] = a[i + 1]", "iteration i=0 reads a[1], but the shape is [1] (with n=1)"},
        {"<> t[i] = i\nout[i] = t[n - 1 - i]", "'t' is read before it is written"},
    };
    for (const auto& [lines, explanation] : cases) CHECK_THAT(refusal_of(over_i + lines), has_text(explanation));
}

TEST_CASE("input past a limit is refused") {
    std::string doubling = "f0(x) := x * x\n";
    for (int level = 1; level < 10; ++level) {
        const std::string inner = "f" + std::to_string(level - 1);
        doubling += "f" + std::to_string(level) + "(x) := " + inner + "(" + inner + "(x))\n";
    }
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"#" + std::string(8 << 20, 'x'), "limit of 8 MiB"},
        {std::string(1'000'000, ','), "limit of 1000000 tokens"},
        {"out = " + repeated("(", 101), "brackets nest more than 100 deep"},
        {"out = " + repeated("-", 1000) + "1", "nests too deeply"},
        {"out = n" + repeated(" + n", 1200), "more than 1200 operations deep"},
        {repeated("with {}\n", 101), "blocks nest more than 100 deep"},
        {doubling + "out = f9(n)", "limit of 200000 operations"},
        {repeated("... nop\n", 20'001), "limit of 20000 instructions"},
        {"f(x" + numbered(", x@", 256) + ") := 1", "limit of 256 names"},
        {"out[0" + repeated(", 0", 256) + "] = 1", "at most 256 axes"},
        {"with {tags=" + numbered("t@:", 257) + "}\nend", "limit of 256 items"},
        {numbered("for j@\n", 49), "limit of 48 nested loops"},
        {"if n == 0\n" + numbered("elif n == @\n", 1000), "limit of 1000 branches"},
        {numbered("domain { [j@] : j@ = 0 }\n", 1000), "limit of 1000 domains"},
        {"domain { [j] : 0 <= j < n" + numbered(" and (j mod 1@ = 1 or j > p@)", 24) + " }", "too complex to analyse"},
    };
    for (const auto& [lines, explanation] : cases) CHECK_THAT(refusal_of(over_i + lines), has_text(explanation));
}

}  // namespace
}  // namespace polyc::test
