#include <unistd.h>

#include <cerrno>

#include "c_import.h"
#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"

namespace polyc::cli {

bool import_command(const Options& options) {
    std::error_code unknown;
    if (std::filesystem::equivalent(options.file, options.output, unknown))
        throw UsageError("-o names the C file itself");
    if (std::filesystem::is_directory(options.file, unknown)) fail_on_file(options.file, "read this file", EISDIR);
    if (access(options.file.c_str(), R_OK) != 0) fail_on_file(options.file, "read this file", errno);
    ParsedC parsed = parse_c(options.file, options.c_function, options.c_database, options.c_flags);
    std::fputs(parsed.messages.c_str(), stderr);
    if (!parsed.tree) return false;
    const auto kernels = import::import_c(std::move(*parsed.tree), options.file, options.c_function);
    for (const auto& kernel : kernels) load_imported(kernel);
    write_files({{.path = options.output, .head = join(kernels, "\n", [](const auto& kernel) {
                                              return kernel.text + "\n" + kernel.schedule;
                                          })}});
    return true;
}

}  // namespace polyc::cli
