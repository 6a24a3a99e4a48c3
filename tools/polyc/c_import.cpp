#include "c_import.h"

#include <fstream>

#include "failure.h"
#include "runtime/system/process.h"

namespace polyc::cli {
namespace {

/// The one beside this program, or else the one on the PATH.
std::string clang_program() {
    const std::string name = "polyc-import";
    std::error_code unknown;
    const auto beside = own_folder() / name;
    return std::filesystem::exists(beside, unknown) ? beside.string() : name;
}

}  // namespace

std::filesystem::path own_folder() {
    std::error_code unknown;
    return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
}

ParsedC parse_c(const std::string& file, const std::string& function, const std::string& database,
                const std::vector<std::string>& flags) {
    const runtime::TemporaryFolder folder;
    const auto tree_file = folder.path() / "tree";
    // Clang would take a leading dash for a flag's.
    const std::string source = file.starts_with('-') ? "./" + file : file;
    std::vector<std::string> command = {clang_program(), tree_file, source, function, database};
    append(command, flags);
    const auto result = runtime::run_program(command);
    if (!result)
        fail_environment(
            "importing C needs the program polyc-import, which is neither beside polyc nor on the PATH; "
            "./dev build builds it where the system has Clang 19");
    std::ifstream stream(tree_file, std::ios::binary);
    auto tree = import::read_tree(stream);
    if (!result->succeeded || !tree) {
        std::fputs(result->output.c_str(), stderr);
        fail_environment(cat("{} failed, or belongs to another version of polyc", command[0]));
    }
    return {tree->has_errors ? std::nullopt : std::move(tree), result->output};
}

Function load_imported(const import::Listing& kernel) {
    std::optional<Function> function;
    const auto refusal = refusal_of([&] { function = load_text(kernel.text); });
    if (function) return *function;
    const Diagnostic& cause = refusal->diagnostics().front();
    const std::size_t line = std::clamp<std::size_t>(cause.line, 1, kernel.origins.size());
    Refusal(kernel.origins[line - 1], cause.message)
        .note({}, cat("in the kernel, this is: {}", trim(cause.source_line)))
        .raise();
}

}  // namespace polyc::cli
