#include <cmath>

#include "support/kernels.h"

namespace polyc::test {
namespace {

struct Row {
    std::string expression;
    Type type;
    double value;
};

/// One kernel evaluates all the rows, each into an output whose type is inferred.
void check_rows(const std::vector<Row>& rows) {
    const NamedCells inputs = {{"byte", {Type::U8, {200}}},   {"tiny", {Type::I8, {-7}}}, {"word", {Type::I32, {-7}}},
                               {"natural", {Type::U32, {7}}}, {"wide", {Type::I64, {5}}}, {"huge", {Type::U64, {9}}},
                               {"h", {Type::F16, {0.5}}},     {"x", {Type::F32, {1.5}}},  {"d", {Type::F64, {0.25}}}};
    std::string body = "domain { [k] : 0 <= k < 3 }\ndomain { [none] : 0 <= none < n - 4 }\n";
    for (const auto& [name, cells] : inputs)
        body += "arg " + name + " : " + std::string(type_name(cells.type)) + "[1]\n";
    for (std::size_t i = 0; i < rows.size(); ++i) body += "r" + std::to_string(i) + " = " + rows[i].expression + "\n";
    const NamedCells results = run(load_kernel(body), inputs);
    for (std::size_t i = 0; i < rows.size(); ++i) {
        INFO(rows[i].expression);
        const Cells& result = results.at("r" + std::to_string(i));
        CHECK(type_name(result.type) == type_name(rows[i].type));
        CHECK(result.values[0] == rows[i].value);
    }
}

TEST_CASE("operands widen and meet") {
    check_rows({{"byte[0]", Type::U8, 200},
                {"byte[0] + byte[0]", Type::I32, 400},
                {"-byte[0]", Type::I32, -200},
                {"h[0] * h[0]", Type::F32, 0.25},
                {"wide[0] * x[0]", Type::F32, 7.5},
                {"x[0] + d[0]", Type::F64, 1.75},
                {"word[0] / 2", Type::F64, -3.5},
                {"word[0] + natural[0]", Type::I64, 0},
                {"huge[0] + word[0]", Type::U64, 2},
                {"sqrt(natural[0] + 2)", Type::F64, 3},
                {"(x[0] > 1) + (x[0] > 0)", Type::I32, 2},
                {"u8(byte[0] + 100)", Type::U8, 44},
                {"i32(-x[0])", Type::I32, -1},
                {"f16(2049)", Type::F16, 2048},
                {"double(x[0])", Type::F64, 1.5}});
}

TEST_CASE("a literal takes the type of what it meets") {
    check_rows({{"x[0] * 0.1", Type::F32, 1.5F * 0.1F},
                {"d[0] * 0.1", Type::F64, 0.25 * 0.1},
                {"word[0] * 0.5", Type::F64, -3.5},
                {"word[0] * 0.5f", Type::F32, -3.5},
                {"x[0] * sqrt(4.0)", Type::F32, 3},
                {"x[0] * (1 / 2)", Type::F64, 0.75},
                {"natural[0] + 1", Type::U32, 8},
                {"natural[0] + -8", Type::I64, -1},
                {"word[0] * 5000000000", Type::I64, -35e9},
                {"0x10 + 0b11 + 0o7 + 1_000", Type::I32, 1026}});
}

TEST_CASE("arithmetic between literals is exact") {
    check_rows({{"1 << 40", Type::I64, 0x1p40},
                {"1 << 63", Type::U64, 0x1p63},
                {"2**63 - 1 - (2**63 - 8)", Type::I32, 7},
                {"-9223372036854775808", Type::I64, -0x1p63},
                {"0xffffffffffffffff >> 60", Type::I32, 15},
                {"0xffffffffffffffff * 0xffffffffffffffff", Type::U64, 1},
                {"(-1)**1001", Type::I32, -1},
                {"2**-1", Type::F64, 0.5}});
    CHECK_THAT(refusal_of("out = 1 << 64"), has_text("does not fit in 64 bits"));
    CHECK_THAT(refusal_of("out = 1 // 0"), has_text("division by zero"));
}

TEST_CASE("a comparison with u64 respects the other side's sign") {
    check_rows({{"huge[0] > -1", Type::Bool, 1},
                {"word[0] < huge[0]", Type::Bool, 1},
                {"huge[0] <= tiny[0]", Type::Bool, 0},
                {"huge[0] - 16 == word[0]", Type::Bool, 0},
                {"wide[0] + 4 == huge[0]", Type::Bool, 1}});
}

TEST_CASE("operators round and bind as in Python") {
    check_rows({{"word[0] // 2", Type::I32, -4},
                {"word[0] % 3", Type::I32, 2},
                {"7 % (word[0] + 4)", Type::I32, -2},
                {"-x[0] // 1", Type::F32, -2},
                {"-x[0] % 1", Type::F32, 0.5},
                {"-word[0]**2", Type::I32, -49},
                {"word[0]**-1", Type::I32, 0},
                {"byte[0] & 12 == 8", Type::Bool, 1},
                {"0 < x[0] < 1", Type::Bool, 0},
                {"byte[0] << wide[0] * 8", Type::I32, 0},
                {"word[0] >> wide[0] * 8", Type::I32, -1},
                {"if(x[0] > 1, 2, 3)", Type::I32, 2},
                {"round(x[0] + 1)", Type::F32, 3},
                {"rint(x[0] + 1)", Type::F32, 2},
                {"maximum(x[0], nan)", Type::F32, 1.5}});
}

TEST_CASE("reductions accumulate in the widened type, from their identity") {
    check_rows({{"sum(k, byte[0])", Type::I32, 600},
                {"product(k, h[0])", Type::F32, 0.125},
                {"max(k, nan if k == 1 else x[0] * k)", Type::F32, 3},
                {"any(k, k == 2)", Type::Bool, 1},
                {"all(k, k < 2)", Type::Bool, 0},
                {"all(k, h[0])", Type::Bool, 1},
                {"reduce(sum, k, k)", Type::I32, 3},
                {"sum(none, x[0])", Type::F32, 0},
                {"product(none, x[0])", Type::F32, 1},
                {"max(none, x[0] * none)", Type::F32, -HUGE_VAL},
                {"min(none, none)", Type::I32, 2147483647},
                {"any(none, True)", Type::Bool, 0},
                {"all(none, False)", Type::Bool, 1}});
}

TEST_CASE("argmax takes the lowest index of a tie, and -1 if it meets no number") {
    const std::string body = "domain { [k] : 0 <= k < 4 }\narg a : f32[4]\n<> best, out = argmax(k, a[k], k)";
    const Function function = load_kernel(body, R"(tag_inames("k:l.0"))");
    CHECK(run(function, {{"a", {Type::F32, {1, 5, NAN, 5}}}}).at("out").values == Values{1});
    CHECK(run(function, {{"a", {Type::F32, {NAN, NAN, NAN, NAN}}}}).at("out").values == Values{-1});
}

TEST_CASE("a temporary that starts from a literal adapts to what is added to it") {
    const std::string body = over_i + R"(
        arg a : f32[n]
        <> total = 0 {id=start}
        total = total + a[i] {id=add, dep=start}
        out = total {dep=add})";
    const Cells out = run(load_kernel(body), {{"a", {Type::F32, {0.5, 1, 2, 4}}}}).at("out");
    CHECK(out.type == Type::F32);
    CHECK(out.values == Values{7.5});
}

TEST_CASE("a type variable ties types together, within its list") {
    const Function function =
        load_kernel(over_i + "type T in f16, f32\narg a : T[n]\narg out : T[n]\nout[i] = 2 * a[i]");
    CHECK(run_on(Device::Ref, function, {{"a", {Type::F16, {1, 2, 3, 4}}}}).at("out").type == Type::F16);
    CHECK_THAT(refusal_of([&] { function.compile({.types = {{"a", "f64"}}}); }), has_text("must be one of f16, f32"));
    CHECK_THAT(refusal_of([&] {
                   function.compile({.types = {{"a", "f16"}, {"out", "f32"}}});
               }),
               has_text("f16, not f32"));
}

TEST_CASE("shapes are inferred from affine subscripts") {
    const auto arguments = load_kernel(over_ij + "out[2 * i, j] = a[i + j] + b[a[i]]").kernel().arguments();
    std::map<std::string, std::vector<std::string>> shapes;
    for (const auto& argument : arguments) shapes[argument.name] = argument.shape;
    CHECK(shapes["out"] == std::vector<std::string>{"2 * n - 1", "3"});
    CHECK(shapes["a"] == std::vector<std::string>{"n + 2"});
    CHECK(shapes["b"] == std::vector<std::string>{"b_shape_0"});
}

}  // namespace
}  // namespace polyc::test
