#include <unistd.h>

#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"
#include "launcher/launcher.h"

namespace polyc::cli {
namespace {

void write_launcher(const Function& function, const Options& options) {
    const launcher::Files files =
        launcher::generate(function, {options.launcher_name, options.types, options.variants, options.arch});
    write_files({{.path = options.output, .head = files.source},
                 {.path = std::filesystem::path(options.output).replace_extension(".h"), .head = files.header}});
}

}  // namespace

void compile_command(const Function& function, const Options& options) {
    if (options.emits_launcher) return write_launcher(function, options);
    if (options.emit == Emit::Cubin && options.output == "-" && isatty(STDOUT_FILENO) == 1)
        throw UsageError("a cubin is not text; give -o FILE");
    const std::string code = function.compile(
        {.types = options.types, .parameters = options.parameters, .emit = options.emit, .arch = options.arch});
    write_files({{.path = options.output, .head = code}});
}

}  // namespace polyc::cli
