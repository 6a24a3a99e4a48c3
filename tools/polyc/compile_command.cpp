#include <unistd.h>

#include "commands.h"
#include "failure.h"
#include "output_files.h"

namespace polyc::cli {

void compile_command(const Function& function, const Options& options) {
    if (options.emit == Emit::Cubin && options.output == "-" && isatty(STDOUT_FILENO) == 1)
        throw UsageError("a cubin is not text; give -o FILE");
    const std::string code = function.compile(
        {.types = options.types, .parameters = options.parameters, .emit = options.emit, .arch = options.arch});
    write_files({{.path = options.output, .head = code}});
}

}  // namespace polyc::cli
