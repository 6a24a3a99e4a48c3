#include "runtime/emu/build.h"

#include "runtime/emu/source.h"
#include "runtime/system/host_compiler.h"
#include "runtime/system/process.h"
#include "support/diagnostics.h"
#include "support/preamble.h"

namespace polyc::runtime::emu {
namespace {

/// The rest of a fiber's stack is for the functions that the kernel calls, and for the emulator's checks.
constexpr std::size_t largest_frame = thread_stack_bytes / 4 * 3;

std::vector<std::string> compile_command(const HostCompiler& compiler, const std::string& source_file,
                                         const std::string& library_file) {
    std::vector<std::string> command = {compiler.command, source_file, "-o", library_file};
    const auto add = [&](std::string_view flags) {
        for (auto& flag : split(flags, ' ')) command.push_back(std::move(flag));
    };
    // An optimizer would drop some accesses of the text, and make up others.
    add("-O0 -pipe -std=c++17 -fwrapv -fno-strict-aliasing -ffp-contract=off -fsigned-char");
    add("-fno-exceptions -fno-rtti -fno-stack-protector -fno-asynchronous-unwind-tables -fvisibility=hidden");
    // The shim defines the sanitizers' hooks, and -nostdlib keeps their libraries out.
    add("-fsanitize=thread,bounds,alignment,integer-divide-by-zero,signed-integer-overflow");
    add("-fPIC -shared -nostdlib -Wl,-z,defs,-Bsymbolic -lm -lgcc");
    if (compiler.is_clang) {
        add("-mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-read-before-write");
        add(cat("-Wframe-larger-than={} -Werror=frame-larger-than", largest_frame));
    } else {
        add(cat("--param=tsan-instrument-func-entry-exit=0 -Werror=frame-larger-than={}", largest_frame));
    }
    if (compiler.is_clang || compiler.major_version >= 12) add("-ftrivial-auto-var-init=pattern");
    return command;
}

/// Returns the compiler's complaints if it rejects the text.
std::optional<std::string> compile(const HostCompiler& compiler, const TemporaryFolder& folder, const std::string& text,
                                   const std::filesystem::path& library) {
    return run_host_compiler(compile_command(compiler, folder.write("module.cpp", text), library), library);
}

}  // namespace

SharedLibrary build_module(const std::string& cuda_source, const std::vector<EntryPoint>& entries) {
    const HostCompiler compiler = find_host_compiler();
    const TemporaryFolder folder;
    const auto file = folder.path() / "module.so";
    if (const auto log = compile(compiler, folder, host_source(cuda_source, entries), file)) {
        if (log->find("frame-larger-than") != std::string::npos)
            refuse({}, "the kernel's private arrays are too large: a GPU gives each thread 512 KiB");
        if (const auto shim_log = compile(compiler, folder, host_source("", {}), file))
            fail_environment(
                cat("'{}' cannot build even an empty kernel for the CPU:\n{}", compiler.command, *shim_log));
        if (cuda_source.find(preamble_opening) != std::string::npos)
            refuse({}, cat("'{}' rejects the kernel with its preamble:\n{}", compiler.command, *log));
        fail_internal(cat("'{}' rejects the generated code:\n{}", compiler.command, *log));
    }
    SharedLibrary library(file);
    if (!library)
        fail_environment(
            cat("cannot load a kernel built for the CPU: {}; TMPDIR must allow programs", library.error()));
    return library;
}

}  // namespace polyc::runtime::emu
