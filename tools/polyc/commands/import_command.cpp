#include <unistd.h>

#include <cerrno>

#include "c_import.h"
#include "commands/commands.h"
#include "commands/fortran_import.h"
#include "failure.h"
#include "files/output_files.h"

namespace polyc::cli {

bool import_command(const Options& options) {
    std::error_code unknown;
    if (std::filesystem::equivalent(options.file, options.output, unknown))
        throw UsageError(cat("-o names the {} file itself", is_fortran_file(options.file) ? "Fortran" : "C"));
    if (std::filesystem::is_directory(options.file, unknown)) fail_on_file(options.file, "read this file", EISDIR);
    if (access(options.file.c_str(), R_OK) != 0) fail_on_file(options.file, "read this file", errno);
    std::vector<import::Listing> kernels;
    if (is_fortran_file(options.file)) {
        kernels = import_fortran(options);
    } else {
        ParsedC parsed = parse_c(options.file, options.c_function, options.c_database, options.c_flags);
        std::fputs(parsed.messages.c_str(), stderr);
        if (!parsed.tree) return false;
        kernels = import::import_c(std::move(*parsed.tree), options.file, options.c_function, import::Caller::User);
    }
    for (const auto& kernel : kernels) load_imported(kernel);
    write_files({{.path = options.output, .head = join(kernels, "\n", [](const auto& kernel) {
                                              return kernel.text + "\n" + kernel.schedule;
                                          })}});
    return true;
}

}  // namespace polyc::cli
