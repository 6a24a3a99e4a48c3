#include "runtime/cpu.h"

#include <pthread.h>

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>

#include "runtime/disk_cache.h"
#include "runtime/environment.h"
#include "runtime/host_compiler.h"
#include "runtime/process.h"
#include "support/diagnostics.h"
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
    for (const char* target : {"-march=native", "-mcpu=native", ""}) {
        const auto macros = run_program(with_words(with_words(command, target), "-x c -dM -E -"));
        if (macros && macros->succeeded) return {with_words(command, target), macros->output};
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

/// Returns the compiler's complaints if it fails.
std::optional<std::string> compile(const std::string& source, std::string_view options, const TemporaryFolder& folder,
                                   const std::filesystem::path& library) {
    std::vector<std::string> command = toolchain().command;
    command.insert(command.end(), {folder.write("kernel.c", source), "-o", library});
    const auto result = run_program(with_words(with_words(command, options), "-shared -Wl,-z,defs,-Bsymbolic -lm"));
    if (!result) fail_environment(cat("cannot start the C compiler '{}'", command[0]));
    std::error_code ignored;
    if (result->succeeded && std::filesystem::exists(library, ignored)) return std::nullopt;
    constexpr std::size_t longest_log = 8000;
    return std::string(trim(result->output).substr(0, longest_log));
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

/// OpenMP's threads outlive the kernel that started them, so their library must stay. They do not outlive a fork, and
/// GCC's library would wait for them in the child for ever, so that gets one thread.
void look_after_openmp(const SharedLibrary& kernel) {
    using SetThreads = void (*)(int);
    static std::atomic<SetThreads> set_threads = nullptr;
    void* const symbol = kernel.look_up("omp_set_num_threads");
    if (symbol == nullptr) return;
    SharedLibrary(file_holding(symbol)).keep_loaded();
    if (SetThreads none = nullptr; set_threads.compare_exchange_strong(none, reinterpret_cast<SetThreads>(symbol)))
        pthread_atfork(nullptr, nullptr, [] { set_threads.load()(1); });
}

}  // namespace

bool cpu_available() {
    try {
        find_c_compiler();
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

std::int64_t simd_bytes() {
    if (const std::string chosen = environment_variable("POLYC_SIMD_BYTES"); !chosen.empty()) {
        if (chosen == "16" || chosen == "32" || chosen == "64") return std::stoi(chosen);
        fail_environment(cat("POLYC_SIMD_BYTES is '{}', but must be 16, 32 or 64", chosen));
    }
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return 64;
    if (__builtin_cpu_supports("avx2")) return 32;
#endif
    return 16;
}

CpuModule::CpuModule(const std::string& source, const std::string& entry_point) : library_(build(source)) {
    library_.bind(entry_point_, entry_point.c_str());
    look_after_openmp(library_);
}

void CpuModule::run(void** arguments) const {
    if (const char* fault = entry_point_(arguments)) refuse({}, fault);
}

}  // namespace polyc::runtime
