#include <polyc/explain.h>

#include "arguments.h"
#include "commands/commands.h"
#include "files/output_files.h"

namespace polyc::cli {

void explain_command(const Function& function, const Options& options) {
    ExplainOptions wanted{.types = options.types, .card = options.card};
    if (options.prints_json) wanted.format = ExplainFormat::Json;
    if (options.writes_html) wanted.format = ExplainFormat::Html;
    HostArrays none;
    write_files(
        {{.path = options.output, .head = explain(function, make_arguments(options.parameters, none), wanted)}});
}

}  // namespace polyc::cli
