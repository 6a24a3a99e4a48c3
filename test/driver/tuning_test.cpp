#include "driver/tuning/tuning.h"

#include <fstream>
#include <thread>

#include "runtime/system/process.h"
#include "support/kernels.h"

namespace polyc::test {
namespace {

using driver::Configuration;
using driver::TuningRecord;

const std::string tuned_copy = over_i + "arg a : f32[n]\narg out : f32[n]\nout[i] = a[i]";
const std::string split = "\nsplit_iname(\"i\", b, outer_tag=\"g.0\", inner_tag=\"l.0\")";

std::string text_of(const std::filesystem::path& path) {
    std::string text;
    std::getline(std::ifstream(path), text, '\0');
    return text;
}

TuningRecord record_for(const std::string& shape_class, const std::string& value = "64") {
    return {{"A GPU", "k", "0123", shape_class}, {"s", {{"b", value}}}, "1.5"};
}

TEST_CASE("knobs can be set by hand") {
    const Function function = load_kernel(tuned_copy, "let w = 32\ntune b = [64, 128]" + split);
    CHECK(function.with_knobs({{"b", "3 * w"}}).compile() == cuda_of(tuned_copy, "let b = 96" + split));
    CHECK(function.compile() == cuda_of(tuned_copy, "let b = 64" + split));
    const auto refusal = [&](const std::string& name, const std::string& value) {
        return refusal_of([&] { function.with_knobs({{name, value}}).compile(); });
    };
    CHECK_THAT(refusal("w", "1"), has_text("the knobs are: b"));
    CHECK_THAT(refusal("b", "1 +"), has_text("test.knl:"));
    CHECK_THAT(refusal("b", "wide"), has_text("'wide' is neither"));
    CHECK_THAT(refusal("b", "2048"), has_text("1024"));
}

TEST_CASE("format 1 of the tuning records opens, and its keys still match") {
    const auto records = driver::read_tuning(POLYC_SOURCE_DIR "/test/driver/fixtures/tuning-1.txt");
    REQUIRE(records->size() == 2);
    CHECK(records->at(0).winner == Configuration{"rows", {{"threads", "64"}, {"unroll", "\"unr\""}}});
    CHECK(records->at(1).winner == Configuration{"serial"});

    const std::string text = text_of(POLYC_SOURCE_DIR "/test/driver/fixtures/tuning-1.knl");
    const auto key_for = [](const std::string& source, const std::vector<std::int64_t>& shape,
                            const std::vector<std::int64_t>& strides = {}) {
        const driver::Variants variants = driver::variants_of(load_text(source));
        const Arguments arguments = {{"x", Tensor{nullptr, Type::F16, shape, strides}},
                                     {"y", Tensor{nullptr, Type::F16, shape}}};
        return tuning_key(variants, driver::bind(variants.kernel(), arguments, {}), "NVIDIA H200");
    };
    CHECK(key_for(text, {100, 1024}) == records->at(0).key);
    CHECK(key_for(text, {1, 7}, {1, 2}) == records->at(1).key);
    CHECK(key_for("# A remark\n" + text + "kernel other\nout = 1\nend\n", {65, 520}) == records->at(0).key);
    CHECK_FALSE(key_for(text, {100, 1032}) == records->at(0).key);
    CHECK_FALSE(key_for(text + "schedule more for scale\nend\n", {100, 1024}) == records->at(0).key);
}

TEST_CASE("a change in an imported file retires a tuning record") {
    const runtime::TemporaryFolder folder;
    const auto path =
        folder.write("main.knl", "import \"rules.knl\"\nkernel k\nout = step\nend\nschedule s for k\nend\n");
    const auto key_with = [&](const std::string& rules) {
        folder.write("rules.knl", rules);
        const driver::Variants variants = driver::variants_of(load(path));
        return tuning_key(variants, driver::bind(variants.kernel(), {}, {}), "A GPU");
    };
    CHECK(key_with("step := 1") == key_with("step :=  1  # A remark"));
    CHECK_FALSE(key_with("step := 1") == key_with("step := 2"));
}

TEST_CASE("writing a tuning record keeps the other lines") {
    const runtime::TemporaryFolder folder;
    const auto path = folder.write("tuning.txt", "polyc tuning 1\n# A remark\nA GPU\tk\tcut short");
    driver::write_tuning(path, record_for("small"));
    driver::write_tuning(path, record_for("large"));
    CHECK(driver::read_tuning(path)->size() == 2);
    driver::write_tuning(path, record_for("small", "32"));
    CHECK(text_of(path) ==
          "polyc tuning 1\n# A remark\nA GPU\tk\tcut short\n"
          "A GPU\tk\t0123\tlarge\t1.5\ts\tb=64\nA GPU\tk\t0123\tsmall\t1.5\ts\tb=32\n");
    CHECK_THAT(refusal_of([&] { driver::write_tuning(path, record_for("small", "a\nb")); }), has_text("line break"));
}

TEST_CASE("a file that is not understood is neither used nor overwritten") {
    const runtime::TemporaryFolder folder;
    const std::string first = GENERATE("polyc tuning 2", "polyc tuning 1x", "my notes");
    const std::string text = first + "\nA GPU\tk\t0123\tsmall\t1.5\ts\tb=64\n";
    const auto path = folder.write("tuning.txt", text);
    CHECK(driver::read_tuning(path)->empty());
    CHECK_THAT(refusal_of([&] { driver::write_tuning(path, record_for("small")); }),
               has_text(first.ends_with('2') ? "a newer polyc" : "not a file of tuning records"));
    CHECK(text_of(path) == text);
    CHECK(driver::read_tuning(folder.path())->empty());
}

TEST_CASE("concurrent writers lose no tuning record") {
    const runtime::TemporaryFolder folder;
    const auto path = folder.path() / "new" / "tuning.txt";
    std::vector<std::thread> writers(4);
    for (std::size_t writer = 0; writer < writers.size(); ++writer)
        writers[writer] = std::thread([&, writer] {
            for (int i = 0; i < 8; ++i) driver::write_tuning(path, record_for(cat("{} {}", writer, i)));
        });
    for (auto& writer : writers) writer.join();
    CHECK(driver::read_tuning(path)->size() == 32);
}

}  // namespace
}  // namespace polyc::test
