// The loop IR of each file in golden/ is what the .loops file beside it says. POLYC_REFRESH_GOLDEN=1 rewrites those.

#include <filesystem>
#include <fstream>
#include <sstream>

#include "codegen/loop_ir/dump.h"
#include "driver/pipeline.h"
#include "driver/variants/variants.h"
#include "parse/text/lexer.h"
#include "support/kernels.h"

namespace polyc::test {
namespace {

std::string contents_of(const std::filesystem::path& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

std::string loop_ir_of(const std::filesystem::path& path) {
    const parse::FileSyntax file = parse::parse_file(parse::make_source(path.filename(), contents_of(path)));
    const auto kernel = std::make_shared<const ir::Kernel>(driver::make_unscheduled(file.kernels[0]));
    driver::Variants variants(kernel, file.schedules, true);
    codegen::Specialization specialization;
    if (path.stem().string().ends_with("_on_cpu")) specialization = {.is_wide = true, .target = Target::cpu(32)};
    const driver::Choice choice = variants.choose(driver::bind(*kernel, {}, {}));
    return dump(driver::lower(variants.typed(choice).first, specialization).program);
}

TEST_CASE("the loop IR is that of the golden files", "[golden]") {
    std::size_t files = 0;
    for (const auto& entry : std::filesystem::directory_iterator(POLYC_SOURCE_DIR "/test/codegen/golden")) {
        if (entry.path().extension() != ".knl") continue;
        const auto golden = std::filesystem::path(entry.path()).replace_extension(".loops");
        const std::string dumped = loop_ir_of(entry.path());
        if (std::getenv("POLYC_REFRESH_GOLDEN") != nullptr) std::ofstream(golden) << dumped;
        INFO(golden);
        CHECK(dumped == contents_of(golden));
        ++files;
    }
    CHECK(files > 0);
}

}  // namespace
}  // namespace polyc::test
