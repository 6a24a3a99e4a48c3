#include <unistd.h>

#include "commands/commands.h"
#include "failure.h"
#include "files/output_files.h"
#include "launcher/launcher.h"
#include "parse/syntax.h"
#include "parse/text/lexer.h"

namespace polyc::cli {
namespace {

std::string for_make(const std::string& path) {
    std::string word;
    for (const char c : std::filesystem::absolute(path).string()) {
        if (c == ' ' || c == '#') word += '\\';
        if (c == '$') word += '$';
        word += c;
    }
    return word;
}

/// With the rule for make, if one was asked for.
void write_with_depfile(std::vector<OutputFile> files, const Options& options) {
    if (!options.depfile.empty()) {
        std::string rule = cat("{}: {}", for_make(options.output), for_make(options.file));
        const auto source = parse::make_source(options.file, parse::read_file(options.file));
        // Those that polyc carries in itself are not on disk.
        for (const auto& imported : parse::parse_file(source).imported)
            if (std::filesystem::exists(imported->name)) rule += " " + for_make(imported->name);
        files.push_back({.path = options.depfile, .head = rule + "\n"});
    }
    write_files(files);
}

void write_launcher(const Function& function, const Options& options) {
    const launcher::Files files =
        launcher::generate(function, {options.launcher_name, options.types, options.variants, options.arch});
    write_with_depfile({{.path = options.output, .head = files.source},
                        {.path = std::filesystem::path(options.output).replace_extension(".h"), .head = files.header}},
                       options);
}

}  // namespace

void compile_command(const Function& function, const Options& options) {
    if (options.emits_launcher) return write_launcher(function, options);
    if (options.emit == Emit::Cubin && options.output == "-" && isatty(STDOUT_FILENO) == 1)
        throw UsageError("a cubin is not text; give -o FILE");
    const std::string code = function.compile(
        {.types = options.types, .parameters = options.parameters, .emit = options.emit, .arch = options.arch});
    write_with_depfile({{.path = options.output, .head = code}}, options);
}

}  // namespace polyc::cli
