#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"
#include "import/import.h"
#include "runtime/system/process.h"

namespace polyc::cli {
namespace {

/// The one beside this program, or else the one on the PATH.
std::string clang_program() {
    const std::string name = "polyc-import";
    std::error_code unknown;
    const auto beside = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / name;
    return std::filesystem::exists(beside, unknown) ? beside.string() : name;
}

/// Nothing if Clang has found errors, and printed them.
std::optional<import::CTree> parse_c(const Options& options) {
    if (std::error_code unknown; std::filesystem::is_directory(options.file, unknown))
        fail_on_file(options.file, "read this file", EISDIR);
    if (access(options.file.c_str(), R_OK) != 0) fail_on_file(options.file, "read this file", errno);
    const runtime::TemporaryFolder folder;
    const auto tree_file = folder.path() / "tree";
    // Clang would take a leading dash for a flag's.
    const std::string source = options.file.starts_with('-') ? "./" + options.file : options.file;
    std::vector<std::string> command = {clang_program(), tree_file, source, options.c_function, options.c_database};
    append(command, options.c_flags);
    const auto result = runtime::run_program(command);
    if (!result)
        fail_environment(
            "importing C needs the program polyc-import, which is neither beside polyc nor on the PATH; "
            "./dev build builds it where the system has Clang 19");
    std::fputs(result->output.c_str(), stderr);
    std::ifstream stream(tree_file, std::ios::binary);
    auto tree = import::read_tree(stream);
    if (!result->succeeded || !tree)
        fail_environment(cat("{} failed, or belongs to another version of polyc", command[0]));
    return tree->has_errors ? std::nullopt : std::move(tree);
}

/// What polyc would refuse in the kernel is refused now, at the C that it comes from.
void check_kernel(const import::Listing& kernel) {
    const auto refusal = refusal_of([&] { load_text(kernel.text); });
    if (!refusal) return;
    const Diagnostic& cause = refusal->diagnostics().front();
    const std::size_t line = std::clamp<std::size_t>(cause.line, 1, kernel.origins.size());
    Refusal(kernel.origins[line - 1], cause.message)
        .note({}, cat("in the kernel, this is: {}", trim(cause.source_line)))
        .raise();
}

}  // namespace

bool import_command(const Options& options) {
    if (std::error_code unknown; std::filesystem::equivalent(options.file, options.output, unknown))
        throw UsageError("-o names the C file itself");
    auto tree = parse_c(options);
    if (!tree) return false;
    const auto kernels = import::import_c(std::move(*tree), options.file, options.c_function);
    for (const auto& kernel : kernels) check_kernel(kernel);
    write_files({{.path = options.output, .head = join(kernels, "\n", [](const auto& kernel) {
                                              return kernel.text + "\n" + kernel.schedule;
                                          })}});
    return true;
}

}  // namespace polyc::cli
