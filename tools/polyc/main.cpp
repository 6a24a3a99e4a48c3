#include <polyc/function.h>

#include <cstdio>
#include <new>

#include "commands/commands.h"
#include "failure.h"
#include "options.h"

namespace polyc::cli {
namespace {

ExitStatus execute(const Options& options) {
    if (options.command == Command::Cc) return static_cast<ExitStatus>(cc_command(options.c_flags));
    if (options.command == Command::Import) return import_command(options) ? ExitStatus::Done : ExitStatus::Refused;
    const Function function = load(options.file, options.load).with_knobs(options.knobs);
    print_diagnostics(function.kernel().warnings());
    switch (options.command) {
        case Command::Compile: compile_command(function, options); break;
        case Command::Run: run_command(function, options); break;
        case Command::Check: return check_command(function, options) ? ExitStatus::Done : ExitStatus::Refused;
        case Command::Explain: explain_command(function, options); break;
        case Command::Bench: bench_command(function, options); break;
        case Command::Tune: return tune_command(function, options) ? ExitStatus::Done : ExitStatus::Refused;
        case Command::Precompile: precompile_command(function, options); break;
        case Command::Gradient: gradient_command(function, options); break;
        case Command::Import:
        case Command::Cc: break;
    }
    return ExitStatus::Done;
}

ExitStatus status_for(Error::Kind kind) {
    if (kind == Error::Kind::Refused) return ExitStatus::Refused;
    return kind == Error::Kind::Environment ? ExitStatus::Environment : ExitStatus::Bug;
}

ExitStatus execute_and_report(std::vector<std::string> words) {
    std::optional<Options> options;
    try {
        options = parse_command_line(std::move(words));
        return options ? execute(*options) : ExitStatus::Done;
    } catch (const UsageError& error) {
        print_diagnostics({{.message = error.what()},
                           {.severity = Diagnostic::Severity::Help, .message = "'polyc --help' shows the usage"}});
        return ExitStatus::Usage;
    } catch (const Error& error) {
        print_error(error, options ? options->file : "");
        return status_for(error.kind());
    }
}

}  // namespace
}  // namespace polyc::cli

int main(int argc, char** argv) {
    using polyc::cli::ExitStatus;
    polyc::cli::replace_signals_by_exit_statuses();
    // These last reports allocate nothing.
    try {
        return static_cast<int>(polyc::cli::execute_and_report({argv + (argc > 0 ? 1 : 0), argv + argc}));
    } catch (const std::bad_alloc&) {
        std::fputs("polyc: error: out of memory\n", stderr);
        return static_cast<int>(ExitStatus::Environment);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "polyc: error: a bug in polyc: %s\n", error.what());
    } catch (...) {
        std::fputs("polyc: error: a bug in polyc: an unknown exception\n", stderr);
    }
    return static_cast<int>(ExitStatus::Bug);
}
