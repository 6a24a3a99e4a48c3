#include "commands/fortran_import.h"

#include <cerrno>
#include <fstream>
#include <sstream>

#include "c_import.h"
#include "domain/budget.h"
#include "failure.h"
#include "fortran_scripts.h"
#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "parse/build_kernel.h"
#include "parse/text/lexer.h"
#include "runtime/system/environment.h"
#include "runtime/system/process.h"
#include "support/limits.h"

namespace polyc::cli {
namespace {

/// In a checkout, that is the one in which ./dev installs fparser.
std::string python_program() {
    if (std::string chosen = runtime::environment_variable("POLYC_PYTHON"); !chosen.empty()) return chosen;
    std::error_code unknown;
    const auto own = own_folder() / "../../.venv/bin/python";
    return std::filesystem::exists(own, unknown) ? own.lexically_normal().string() : "python3";
}

std::shared_ptr<const Source> read_fortran(const std::string& file) {
    std::ifstream stream(file, std::ios::binary);
    if (!stream) fail_on_file(file, "read this file", errno);
    std::string text(limits::file_bytes + 1, '\0');
    text.resize(stream.read(text.data(), std::ssize(text)).gcount());
    return parse::make_source(file, text);
}

/// A line without its indentation. Line 0 is no line.
class FortranLines {
  public:
    explicit FortranLines(std::shared_ptr<const Source> source) : source_(std::move(source)) {
        for (std::size_t at = 0; at < source_->text.size(); at = end_of_line(at) + 1) starts_.push_back(at);
    }

    Location operator[](std::size_t line) const {
        if (line == 0 || starts_.empty()) return {};
        const std::size_t start = starts_[std::min(line, starts_.size()) - 1];
        const std::size_t end = end_of_line(start);
        const std::size_t begin = std::min(source_->text.find_first_not_of(" \t", start), end);
        return {source_, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)};
    }

  private:
    std::size_t end_of_line(std::size_t at) const {
        return std::min(source_->text.find('\n', at), source_->text.size());
    }

    std::shared_ptr<const Source> source_;
    std::vector<std::size_t> starts_;
};

/// What python/polyc/_fortran/command.py answers.
std::stringstream translate_fortran(const Source& source, const Options& options) {
    const runtime::TemporaryFolder folder;
    std::filesystem::create_directory(folder.path() / "polyc_fortran");
    for (const auto& [name, text] : fortran_scripts) folder.write(cat("polyc_fortran/{}", name), text);
    folder.write("__main__.py", "from polyc_fortran.command import main\nmain()\n");
    const auto answer = folder.path() / "answer";
    std::vector<std::string> command = {
        python_program(),  "-B", folder.path(), answer, folder.write("text", source.text), options.file,
        options.c_function};
    append(command, options.c_flags);
    const auto result = runtime::run_program(command);
    if (!result)
        fail_environment(
            cat("importing Fortran needs Python with the package fparser, but '{}' cannot be started; "
                "POLYC_PYTHON may name another",
                command[0]));
    if (!result->succeeded) fail_environment(cat("'{}' could not translate the file:\n{}", command[0], result->output));
    std::stringstream text;
    text << std::ifstream(answer, std::ios::binary).rdbuf();
    return text;
}

std::string constraint_text(const Set& sizes) {
    std::string text = to_string(rewrite(ir::to_expr(sizes), [](const Expr& node) {
        if (node->op != Op::FloorDivide) return node;
        return ir::make({.op = Op::Call, .name = "floor", .args = {make(Op::Divide, node->args)}});
    }));
    for (std::size_t at = text.find("=="); at != std::string::npos; at = text.find("==", at)) text.erase(at, 1);
    return text;
}

/// Fortran trusts its caller with `m <= lda`, and a kernel has to say so. A subscript that strays at every size gets no
/// assumption, and is refused when the kernel is loaded.
std::vector<std::string> assumptions_for_bounds(const ir::Kernel& kernel) {
    const auto is_size = [&](const std::string& name) { return kernel.is_parameter(name); };
    std::vector<std::string> assumptions;
    Set context = kernel.context();
    for (const auto& [name, accesses] : accesses_by_variable(kernel))
        for (const auto& access : accesses)
            for (std::size_t axis = 0; axis < access.expr->args.size(); ++axis) {
                const Expr index = inline_rules(access.expr->args[axis]);
                const Expr& extent = kernel.variable(name).shape[axis];
                if (!is_provable(kernel, kernel.instructions[access.instruction], index, extent)) continue;
                const Set reached = access.domain & context;
                const Set failing = (reached & may_be(is_within(index, extent), false)).onto(is_size);
                if (failing.is_empty() || reached.onto(is_size).implies(failing)) continue;
                const Set sizes = (context - failing).simplified();
                assumptions.push_back(constraint_text(sizes.given(context).simplified()));
                context = sizes;
            }
    return assumptions;
}

void keep_in_bounds(import::Listing& kernel) {
    std::vector<std::string> assumptions;
    // A fault in the text is reported when it is loaded, at its line of the Fortran.
    refusal_of([&] {
        const AnalysisBudget budget;
        const parse::FileSyntax file = parse::parse_file(parse::make_source("", kernel.text));
        assumptions = assumptions_for_bounds(parse::build_kernel(file.kernels[0], {}));
    });
    const std::size_t at = kernel.text.find("\n    arg ") + 1;
    const auto line = kernel.origins.begin() + std::count(kernel.text.data(), kernel.text.data() + at, '\n');
    kernel.origins.insert(line, assumptions.size(), Location(kernel.origins[0]));
    kernel.text.insert(at, join(assumptions, "", [](const std::string& each) { return cat("    assume {}\n", each); }));
}

}  // namespace

bool is_fortran_file(const std::string& file) {
    std::string suffix = std::filesystem::path(file).extension();
    for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return contains(split(".f .for .ftn .f77 .fpp .f90 .f95 .f03 .f08", ' '), suffix);
}

std::vector<import::Listing> import_fortran(const Options& options) {
    if (!options.c_database.empty()) throw UsageError("-p is for C; give Fortran's -D and -I after '--'");
    for (const auto& flag : options.c_flags)
        if (flag.size() < 3 || !contains(split("-D -U -I", ' '), flag.substr(0, 2)))
            throw UsageError(cat("Fortran takes only -DNAME, -UNAME and -IFOLDER after '--', not '{}'", flag));
    const auto source = read_fortran(options.file);
    const FortranLines lines(source);
    std::vector<import::Listing> kernels;
    std::stringstream answer = translate_fortran(*source, options);
    std::string word;
    std::size_t line = 0;
    for (std::string text; answer >> word >> line && answer.ignore() && std::getline(answer, text);) {
        if (word == "unavailable") fail_environment(text);
        if (word == "refused" && !lines[line]) refuse_file(options.file, text);
        if (word == "refused") refuse(lines[line], text);
        if (word == "kernel") kernels.emplace_back();
        (word == "schedule" ? kernels.back().schedule : kernels.back().text) += text + "\n";
        kernels.back().origins.push_back(lines[line]);
    }
    for (auto& kernel : kernels) keep_in_bounds(kernel);
    return kernels;
}

}  // namespace polyc::cli
