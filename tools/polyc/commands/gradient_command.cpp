#include <polyc/gradient.h>
#include <polyc/transforms.h>

#include "commands/commands.h"
#include "files/output_files.h"

namespace polyc::cli {

void gradient_command(const Function& function, const Options& options) {
    const Kernel kernel = options.types.empty() ? function.kernel() : add_dtypes(function.kernel(), options.types);
    const std::string text = gradient_text(kernel);
    // What is printed must load.
    load_text(text, "<gradient>");
    write_files({{.path = options.output, .head = text}});
}

}  // namespace polyc::cli
