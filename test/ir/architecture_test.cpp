// docs/architecture.md shows each form of its example as the compiler prints it. A form's block follows a comment
// that names it, and a line of "..." there stands for lines that are left out.

#include <fstream>

#include "codegen/loop_ir/dump.h"
#include "driver/pipeline.h"
#include "driver/variants/variants.h"
#include "parse/text/lexer.h"
#include "support/kernels.h"

namespace polyc::test {
namespace {

std::map<std::string, std::string> blocks_of_architecture_page() {
    std::map<std::string, std::string> blocks;
    std::ifstream page(POLYC_SOURCE_DIR "/docs/architecture.md");
    for (std::string line; std::getline(page, line);) {
        if (!line.starts_with("<!-- form: ")) continue;
        std::string& block = blocks[polyc::split(line, ' ').at(2)];
        std::getline(page, line);
        while (std::getline(page, line) && line != "```") block += line + '\n';
    }
    return blocks;
}

bool is_excerpt(std::string_view block, std::string_view whole) {
    constexpr std::string_view gap = "...\n";
    const std::size_t gap_at = block.find(gap);
    if (gap_at == std::string_view::npos) return block == whole;
    if (!whole.starts_with(block.substr(0, gap_at))) return false;
    for (std::size_t next = gap_at; next <= whole.size(); ++next)
        if (is_excerpt(block.substr(gap_at + gap.size()), whole.substr(next))) return true;
    return false;
}

std::string launch_text(const driver::Compiled& compiled, const ir::Values& sizes) {
    const driver::CompiledFunction& function = compiled.functions.at(0);
    return cat("parameters {}\nentry {}, block ({}), shared bytes {}\ngrid ({}), which is ({}) here\n",
               join(compiled.parameters, ", ", [](const driver::Parameter& parameter) { return parameter.name; }),
               function.entry.name, join(function.entry.block), function.shared_bytes, to_string(function.grid),
               join(driver::grid_of(function, sizes).value()));
}

std::map<std::string, std::string> forms_of(const std::string& text, const std::string& wrong_schedule) {
    const parse::FileSyntax file = parse::parse_file(parse::make_source("smooth.knl", text));
    const auto kernel = std::make_shared<const ir::Kernel>(driver::make_unscheduled(file.kernels[0]));
    driver::Variants variants(kernel, file.schedules, true);
    const driver::Choice choice = variants.choose(driver::bind(*kernel, {{"n", 1000}}, {}));
    const driver::Lowered lowered = driver::lower(variants.typed(choice).first, {});
    const auto variant = variants.variant(choice, {});
    const std::string refusal =
        refusal_of([&] { load_text(text + wrong_schedule, "smooth.knl", {.schedule = "wrong"}).compile(); });
    return {{"unscheduled", dump(*kernel)},
            {"scheduled", to_string(*choice.kernel)},
            {"scheduled-stamps", dump(*choice.kernel)},
            {"plan", dump(lowered.plan)},
            {"refusal", refusal + '\n'},
            {"loops", dump(lowered.program)},
            {"cuda", variant->text()},
            {"launch", launch_text(variant->compiled(), choice.binding.sizes())}};
}

TEST_CASE("the architecture page shows what the compiler prints", "[architecture]") {
    const auto blocks = blocks_of_architecture_page();
    const auto forms = forms_of(blocks.at("text"), blocks.at("wrong-schedule"));
    CHECK(blocks.size() == forms.size() + 2);
    for (const auto& [name, form] : forms) {
        INFO(name + " is now:\n" + form);
        CHECK(is_excerpt(blocks.at(name), form));
    }
}

}  // namespace
}  // namespace polyc::test
