// `polyc cc` runs the user's command as it is, so the messages, the status and the files for make are the compiler's
// own. If a source has something to offload, it then runs the command again, silently, on that source with its
// launches.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cc/compiler_line.h"
#include "cc/kept_kernels.h"
#include "cc/regions.h"
#include "cc/text_files.h"
#include "commands/commands.h"
#include "failure.h"
#include "offload/abi.h"
#include "runtime/system/process.h"

namespace polyc::cli {
namespace {

/// It shares this program's input, output and terminal. Returns its status, as a shell would.
int run_compiler(Words command) {
    std::vector<char*> argv = mapped(command, [](std::string& word) { return word.data(); });
    argv.push_back(nullptr);
    pid_t child = 0;
    if (const int error = posix_spawnp(&child, argv[0], nullptr, nullptr, argv.data(), environ))
        fail_environment(cat("cannot start the compiler '{}': {}", command[0], std::strerror(error)));
    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) fail_environment(cat("cannot wait for the compiler: {}", std::strerror(errno)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::string offload_library() {
    for (const char* folder : {POLYC_BIN_TO_LIB, "../lib"}) {
        const auto path = (own_folder() / folder / "libpolyc-cc.so").lexically_normal();
        if (std::error_code unknown; std::filesystem::exists(path, unknown)) return path;
    }
    fail_environment("'polyc cc' needs the library libpolyc-cc.so, which ./dev build, the .deb and the tarball have");
}

class Offloader {
  public:
    explicit Offloader(const CompilerLine& line) : line_(line) {}

    /// The path of the source with its launches. It is empty if there are none.
    std::string rewrite(const CompilerLine::Source& source) {
        if (std::error_code unknown; !std::filesystem::is_regular_file(source.path, unknown)) return "";
        // The compiler names its products after this file.
        const std::string stem = std::filesystem::path(source.path).stem();
        const std::string name = cat("{}/{}.i", source.position, stem);
        std::filesystem::create_directory((folder_.path() / name).parent_path());
        const auto result = runtime::run_program(line_.preprocessing(source, folder_.path() / name));
        if (!result || !result->succeeded) {
            give_up(source.path, "the compiler cannot preprocess this file", result ? result->output : "");
            return "";
        }
        Preprocessed file(read_text(folder_.path() / name).value_or(""));
        const auto is_mentioned = [&](const std::string& function) { return file.mentions(plain_name(function)); };
        if (marked_places(file).empty() && !any_of(line_.functions, is_mentioned)) return "";
        insert_launches(source, stem, file);
        return file.is_changed() ? folder_.write(name, file.changed_text(offload::declarations)).string() : "";
    }

    /// For after the user's command has succeeded. Among a Makefile's commands, most do not see a given function. One
    /// that builds a whole program must.
    std::vector<Diagnostic> report() const {
        std::vector<Diagnostic> all = report_;
        for (const auto& function : line_.functions)
            if (line_.links_only_sources() && has_read_all_ && !found_.contains(plain_name(function)))
                all.push_back(not_offloaded("", cat("no source defines a function '{}'", function)));
        return all;
    }

  private:
    void give_up(const std::string& path, const std::string& reason, const std::string& details = "") {
        report_.push_back(not_offloaded(path, reason));
        for (const auto& line : split(details, '\n'))
            if (matches_glob("*error: *", line))
                report_.push_back({.severity = Diagnostic::Severity::Note, .message = line});
        has_read_all_ = false;
    }

    void insert_launches(const CompilerLine::Source& source, const std::string& stem, Preprocessed& file) {
        if (const auto obstacle = line_.obstacle()) return give_up(source.path, *obstacle);
        const ParsedC parsed = parse_c(source.path, "*", "", line_.flags_for_clang(source));
        if (!parsed.tree)
            return give_up(source.path, "Clang, which reads the code for polyc, cannot read this file",
                           parsed.messages);
        const Regions regions = find_regions(*parsed.tree, file, line_.functions, line_.has("-fopenmp -fopenmp=*"));
        append(report_, regions.report);
        found_.insert(regions.functions_found.begin(), regions.functions_found.end());
        for (const Offload& offload : regions.offloads) {
            const auto kept = std::filesystem::path(line_.keep_folder) / cat("{}.{}.knl", stem, offload.name);
            insert_launch(file, parsed.tree->text, offload,
                          line_.keep_folder.empty() ? offload.listing.text + offload.listing.schedule
                                                    : keep_kernel(kept, offload, report_));
        }
    }

    const CompilerLine& line_;
    runtime::TemporaryFolder folder_;
    std::vector<Diagnostic> report_;
    NameSet found_;
    bool has_read_all_ = true;
};

}  // namespace

int cc_command(const std::vector<std::string>& words) {
    const CompilerLine line(words);
    const std::string library = offload_library();
    if (!line.makes_code() || line.sources().empty()) return run_compiler(line.original(library));

    Offloader offloader(line);
    const Words rewritten = mapped(line.sources(), [&](const auto& source) { return offloader.rewrite(source); });
    const bool has_launches = !all_of(rewritten, std::mem_fn(&std::string::empty));
    const Words with_launches = line.with_replacements(rewritten, library);
    const bool runs_once = !has_launches || line.writes_to_standard_output();
    if (const int status = run_compiler(has_launches && runs_once ? with_launches : line.original(library)))
        return status;
    const auto second = runs_once ? std::nullopt : runtime::run_program(with_launches);
    if (runs_once || (second && second->succeeded)) {
        print_diagnostics(offloader.report());
        return 0;
    }
    // A few places take no call, such as a constexpr function, or the inside of a collapsed loop of OpenMP.
    print_diagnostics({not_offloaded("", "the compiler rejects the code with its launches, as follows")});
    if (second) std::fputs(second->output.c_str(), stderr);
    return run_compiler(line.with_replacements(Words(rewritten.size()), library));
}

}  // namespace polyc::cli
