#include "runtime/cpu/cpu.h"

#include <fstream>
#include <map>
#include <mutex>

#include "runtime/system/disk_cache.h"
#include "runtime/system/environment.h"
#include "runtime/system/host_compiler.h"
#include "runtime/system/process.h"
#include "support/diagnostics.h"
#include "support/guest.h"
#include "support/preamble.h"

namespace polyc::runtime {
namespace {

struct Toolchain {
    std::vector<std::string> command;
    /// The macros that it predefines, which give its version and the processor's instructions.
    std::string identity;
};

std::vector<std::string> with_words(std::vector<std::string> command, std::string_view words) {
    for (auto& word : split(words, ' ')) command.push_back(std::move(word));
    return command;
}

Toolchain probe(const std::string& compiler) {
    const auto command =
        with_words({compiler},
                   "-std=gnu11 -O2 -ftree-vectorize -pipe -w -fPIC -fwrapv -ffp-contract=fast -fno-math-errno "
                   "-fno-trapping-math");
    // GCC 12 for x86 can misalign an array that it keeps below the stack pointer, and then store a vector there.
    for (const char* target : {"-march=native -mno-red-zone", "-march=native", "-mcpu=native", ""}) {
        const auto macros = run_program(with_words(with_words(command, target), "-x c -dM -E -"));
        if (macros) require_undisturbed(compiler, *macros);
        if (!macros || !macros->succeeded) continue;
        // GCC 12 can take a vector store to a private array for dead, if a later loop reads that array backward.
        const bool is_gcc = macros->output.find("__clang__") == std::string::npos;
        return {with_words(with_words(command, target), is_gcc ? "-fno-tree-dse" : ""), macros->output};
    }
    fail_environment(cat("the C compiler '{}' does not take the options of GCC", compiler));
}

const Toolchain& toolchain() {
    static std::mutex mutex;
    static std::map<std::string, Toolchain> by_compiler;
    const std::string compiler = find_c_compiler().command;
    const std::lock_guard lock(mutex);
    const auto known = by_compiler.find(compiler);
    return known != by_compiler.end() ? known->second : by_compiler[compiler] = probe(compiler);
}

/// Returns the compiler's complaints if it rejects the text.
std::optional<std::string> compile(const std::string& source, std::string_view options, const TemporaryFolder& folder,
                                   const std::filesystem::path& library) {
    std::vector<std::string> command = toolchain().command;
    command.insert(command.end(), {folder.write("kernel.c", source), "-o", library});
    return run_host_compiler(with_words(with_words(command, options), "-shared -Wl,-z,defs,-Bsymbolic -lm"), library);
}

std::string contents_of(const std::filesystem::path& file) {
    std::ifstream stream(file, std::ios::binary);
    return {std::istreambuf_iterator<char>(stream), {}};
}

SharedLibrary build(const std::string& source) {
    const TemporaryFolder folder;
    const std::string key = cat("cpu\n{}\n{}\n{}", join(toolchain().command), toolchain().identity, source);
    if (const auto cached = read_cached(key))
        if (SharedLibrary library(folder.write("cached.so", *cached)); library) return library;

    const auto file = folder.path() / "kernel.so";
    // Clang is often installed without OpenMP's library. Such code has one thread, and is not kept.
    const bool has_threads = !compile(source, "-fopenmp", folder, file);
    if (const auto log = has_threads ? std::nullopt : compile(source, "", folder, file)) {
        const std::string& compiler = toolchain().command[0];
        if (const auto empty_log = compile("#include <math.h>\n#include <stdlib.h>\nint unused;\n", "", folder, file))
            fail_environment(cat("'{}' cannot build even an empty kernel for the CPU:\n{}", compiler, *empty_log));
        if (source.find(preamble_opening) != std::string::npos)
            refuse({}, cat("'{}' rejects the kernel with its preamble:\n{}", compiler, *log));
        fail_internal(cat("'{}' rejects the generated code:\n{}", compiler, *log));
    }
    SharedLibrary library(file);
    if (!library)
        fail_environment(
            cat("cannot load a kernel built for the CPU: {}; TMPDIR must allow programs", library.error()));
    if (has_threads) write_cached(key, contents_of(file));
    return library;
}

std::string with_epilogue(const std::string& source) {
    return source.find("#pragma omp") == std::string::npos ? source : cat("{}{}", source, openmp_epilogue);
}

}  // namespace

bool cpu_available() {
    try {
        find_c_compiler();
        return true;
    } catch (const Error&) {
        return false;
    }
}

Target cpu_target() {
    if (const std::string chosen = environment_variable("POLYC_SIMD_BYTES"); !chosen.empty()) {
        if (chosen == "16" || chosen == "32" || chosen == "64") return Target::cpu(std::stoi(chosen));
        fail_environment(cat("POLYC_SIMD_BYTES is '{}', but must be 16, 32 or 64", chosen));
    }
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return Target::cpu(64);
    if (__builtin_cpu_supports("avx2")) return Target::cpu(32);
#endif
    return Target::cpu(16);
}

CpuModule::CpuModule(const std::string& source, const std::string& entry_point)
    : library_(as_guest([&] { return build(with_epilogue(source)); })) {
    library_.bind(entry_point_, entry_point.c_str());
    openmp_ = openmp_of(library_);
}

void CpuModule::run(void** arguments) const {
    const StopFlag& stop = stop_flag();
    const char* fault = with_deep_stack([&] {
        const ForkAllowed allowed;
        const ThreadLimit limit(openmp_);
        return entry_point_(arguments, &stop);
    });
    check_interruption(stop);
    if (fault != nullptr) refuse({}, fault);
}

}  // namespace polyc::runtime
