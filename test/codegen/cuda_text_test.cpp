// What the generated CUDA looks like. That it computes the right values is the job of the other suites.

#include <polyc/polyc.h>

#include "support/catch.h"

namespace {

/// The text from the first function on, without the helpers before it.
std::string cuda(const std::string& kernel, const std::string& schedule, const polyc::CompileOptions& options = {}) {
    const std::string text =
        polyc::load_text("kernel k\n" + kernel + "\nend\nschedule s for k\n" + schedule + "\nend").compile(options);
    const std::size_t helpers_end = text.find("// namespace polyc");
    return helpers_end == std::string::npos ? text : text.substr(helpers_end);
}

std::size_t count(const std::string& text, const std::string& part) {
    std::size_t found = 0;
    for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
    return found;
}

const std::string twice = "domain { [i] : 0 <= i < n }\narg a : f32[n]\nout[i] = 2 * a[i]";
const std::string rows = "domain { [i, j] : 0 <= i < n and 0 <= j < m }\narg a : f32[n, m]\n";
const std::string blocks = R"(split_iname("i", 128, outer_tag="g.0", inner_tag="l.0"))";

}  // namespace

TEST_CASE("code has the user's names, and a guard only where the bounds need one", "[codegen]") {
    const std::string guarded = cuda(twice, blocks);
    CHECK(count(guarded, "if (128 * i_outer + i_inner < n) {") == 1);
    CHECK(count(guarded, "out[128 * i_outer + i_inner] = 2.0f * a[128 * i_outer + i_inner];") == 1);
    CHECK(count(cuda(twice, "assume('n mod 128 = 0')\n" + blocks), "< n") == 0);
    CHECK(count(cuda(twice + "\nother[i] = a[i]", blocks), "< n") == 1);
}

TEST_CASE("a slab takes the guard off the other iterations", "[codegen]") {
    const std::string text = cuda(twice, R"(split_iname("i", 4, inner_tag="unr", slabs=(0, 1)))");
    CHECK(count(text, "out[") == 2);
    CHECK(count(text, "if (i_inner < n - 4 * i_outer)") == 1);
}

TEST_CASE("a tile that a loop refills gets a barrier after its fill and one after its use", "[codegen]") {
    const std::string kernel = rows + "arg x : f32[m]\ny[i] = sum(j, a[i, j] * x[j])";
    const std::string fetch =
        "\nsplit_iname('j', 128)\nadd_prefetch('x', 'j_inner', fetch_outer_inames='i_outer,j_outer'";
    const std::string shared = cuda(kernel, blocks + fetch + ", default_tag='l.0')");
    CHECK(count(shared, "__shared__ __align__(16) float x_fetch[128];") == 1);
    CHECK(count(shared, "__syncthreads();") == 2);
    CHECK(count(cuda(kernel, blocks + fetch + ")"), "__syncthreads();") == 0);
}

TEST_CASE("a vector access is as wide as its alignment allows", "[codegen]") {
    const std::string copy = rows + "out[i, j] = a[i, j]";
    const std::string vectors = "split_iname('j', 4, inner_tag='vec')";
    const auto with_columns = [&](std::int64_t m) { return cuda(copy, vectors, {.parameters = {{"m", m}}}); };
    CHECK(count(with_columns(64), "load_input<16>") == 1);
    CHECK(count(with_columns(64), "store<16>") == 1);
    CHECK(count(with_columns(66), "store<8>") == 1);
    CHECK(count(with_columns(65), "store<") == 0);
    const std::string shifted = "distribute('j', [(None, 'for'), (4, 'vec')], align='out')";
    CHECK(count(cuda(copy, shifted, {.parameters = {{"m", 65}}}), "store<16>") == 1);

    const std::string stencil = "domain { [i] : 0 <= i < n }\narg a : f32[n + 1]\nout[i] = a[i] + a[i + 1]";
    const std::string text = cuda(stencil, "split_iname('i', 4, inner_tag='vec')");
    CHECK(count(text, "load_input<16>") == 1);
    CHECK(count(text, "a[4 * i_outer + i_inner + 1]") > 0);
}

TEST_CASE("a reduction over threads uses the cheapest exchange that its shape allows", "[codegen]") {
    const std::string sums = rows + "out[i] = sum(j, a[i, j])";
    const auto over = [&](int threads, const std::string& axis, const std::string& row_axis) {
        return cuda(sums, "split_iname('i', 4, outer_tag='g.0', inner_tag='" + row_axis + "')\nsplit_iname('j', " +
                              std::to_string(threads) + ", inner_tag='" + axis + "')");
    };
    CHECK(count(over(8, "l.0", "l.1"), "reduce_in_warp<8,") == 1);
    CHECK(count(over(8, "l.0", "l.1"), "__shared__") == 0);
    CHECK(count(over(37, "l.0", "l.1"), "sum_j_partials[4][2];") == 1);
    CHECK(count(over(8, "l.1", "l.0"), "reduce_in_warp<8, polyc::Sum, 4>") == 1);
    CHECK(count(over(8, "l.1", "l.0"), "__shared__") == 0);
}

TEST_CASE("reductions across warps share their barriers", "[codegen]") {
    const std::string threads = "distribute('j', [(None, 'for'), (256, 'l.0')])\n";
    const auto barriers = [&](const std::string& body, const std::string& schedule) {
        return count(cuda(rows + "for i\n" + body + "\nend", threads + schedule), "__syncthreads");
    };
    CHECK(barriers("out[i] = sum(j, a[i, j]) + max(j, a[i, j])", "tag_inames('i:g.0')") == 1);
    CHECK(barriers("best[i], at[i] = argmax(j, a[i, j], j)", "tag_inames('i:g.0')") == 1);
    CHECK(barriers("out[i] = sum(j, a[i, j])", "split_iname('i', 2, outer_tag='g.0', inner_tag='ilp')") == 1);
    // In a loop, each of two keeps the other's next turn from its scratch.
    CHECK(barriers("<> peak = max(j, a[i, j])\nout[i] = sum(j, a[i, j] - peak)", "") == 2);
}

TEST_CASE("a private tile that threads sweep is spread over them", "[codegen]") {
    const std::string text = cuda(rows + "out[i, j] = a[i, j] * a[i, j]", R"(
        add_prefetch("a", "j", temporary_address_space="private")
        distribute("j, a_dim_1", [(3, "unr"), (64, "l.0")])
        tag_inames("i:g.0"))");
    CHECK(count(text, "float a_fetch[3];") == 1);
}

TEST_CASE("a table is in constant memory only if all threads index it alike", "[codegen]") {
    const std::string kernel =
        "domain { [i, k] : 0 <= i < n and 0 <= k < 2 }\nconst t : f32[2] = [1, 2]\narg a : u8[n]\n";
    CHECK(count(cuda(kernel + "out[i] = sum(k, t[k] * a[i])", blocks), "__constant__ const float t[2]") == 1);
    CHECK(count(cuda(kernel + "out[i] = t[a[i] & 1]", blocks), "__device__ const float t[2]") == 1);
    CHECK(count(cuda(kernel + "out[i] = t[i % 2]", blocks), "__device__ const float t[2]") == 1);
}

TEST_CASE("sizes choose the width of indices and the folding of the grid", "[codegen]") {
    const auto at = [](std::int64_t n, const std::string& schedule) {
        return cuda(twice, schedule, {.parameters = {{"n", n}}});
    };
    CHECK(count(at(1000, blocks), "const int i_outer") == 1);
    CHECK(count(at(std::int64_t{1} << 32, blocks), "const long long i_outer") == 1);
    CHECK(count(at(65535, "tag_inames('i:g.1')"), "i = blockIdx.y;") == 1);
    CHECK(count(at(65536, "tag_inames('i:g.1')"), "i = polyc_block_y;") == 1);
}

TEST_CASE("a repeated calculation gets a name, unless a condition guards it", "[codegen]") {
    const std::string rule = "domain { [i] : 0 <= i < n }\narg a : i32[n]\narg b : i32[n]\nq := (a[i] + 7) // b[i]\n";
    CHECK(count(cuda(rule + "out[i] = q * q + q", ""), "floor_div") == 1);
    CHECK(count(cuda(rule + "out[i] = q * q + q if b[i] != 0 else 0", ""), "term") == 0);
}

TEST_CASE("a vector that all steps share is loaded once", "[codegen]") {
    const std::string text =
        cuda("domain { [i, j] : 0 <= i, j < 4 }\narg a : f32[4, 4]\narg x : f32[4]\nout[i, j] = a[i, j] * x[j]",
             "tag_inames('i:unr, j:vec')");
    CHECK(count(text, "polyc::load_input<16>(x_lanes, &x[0]);") == 1);
    CHECK(count(text, "polyc::load_input<16>(a_lanes[i], &a[i * 4]);") == 1);
}

TEST_CASE("the ends of a loop give ptxas no extrema to fuse", "[codegen]") {
    const std::string sum = "\narg a : f32[n, m]\nout[i] = sum(k, a[i, k])";
    const std::string ends = cuda("domain { [i, k] : 0 <= i < n and 0 <= k < m and k < n and k < 2*i }" + sum, "");
    CHECK(count(ends, "k < polyc::min(polyc::opaque(polyc::min(") == 1);
    const std::string start = cuda("domain { [i, k] : 0 <= i < n and 0 <= k < m and k >= 5 - i }" + sum, "");
    CHECK(count(start, "k = polyc::opaque(polyc::max(") == 1);
}

TEST_CASE("short integers become narrow floats without an f64", "[codegen]") {
    const auto converted = [](const std::string& type) {
        return cuda("domain { [i] : 0 <= i < n }\narg a : " + type + "[n]\nout[i] = bf16(a[i] if i > 2 else 0)", "");
    };
    CHECK(count(converted("i8"), "double(") == 0);
    CHECK(count(converted("i32"), "double(") == 1);
}

TEST_CASE("a loop of lanes may hold nothing but a barrier", "[codegen]") {
    const std::string kernel =
        "domain { [i, k] : 0 <= i < n and 0 <= k < 3 }\n"
        "for i\nout[i] = sum(k, i) {id=s}\n... gbarrier {dep=s}\nend";
    CHECK(count(cuda(kernel, R"(split_iname("i", 4, outer_tag="g.0", inner_tag="vec"))"), "__global__") == 1);
}
