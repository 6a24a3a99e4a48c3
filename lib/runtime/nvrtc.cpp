#include "runtime/nvrtc.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/disk_cache.h"
#include "runtime/nvrtc_search.h"
#include "support/diagnostics.h"
#include "support/preamble.h"

// Null unless the process runs under LeakSanitizer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __lsan_disable();
[[gnu::weak, gnu::visibility("default")]] void __lsan_enable();
}
// NOLINTEND(readability-identifier-naming)

namespace polyc::runtime {
namespace {

// The part of NVIDIA's nvrtc.h that is used here.
enum class Status : int { Success = 0, InvalidOption = 5, Compilation = 6 };
struct OpaqueProgram;
using Program = OpaqueProgram*;

/// The two calls that fetch one product of a compilation.
struct Product {
    Status (*size)(Program, std::size_t*);
    Status (*copy)(Program, char*);
};

struct Nvrtc {
    Status (*version)(int* major, int* minor);
    const char* (*error_string)(Status);
    Status (*count_archs)(int*);
    Status (*list_archs)(int*);
    Status (*create)(Program*, const char* source, const char* name, int, const char* const*, const char* const*);
    Status (*destroy)(Program*);
    Status (*compile)(Program, int, const char* const* options);
    Product log;
    Product ptx;
    Product cubin;
};

/// Fixed before polyc loads NVRTC, which would change it.
const std::string& search_key() {
    static const auto* const key = new std::string("nvrtc\n" + describe_nvrtc_search());
    return *key;
}

Nvrtc load_nvrtc() {
    search_key();
    auto library = open_nvrtc();
    Nvrtc api{};
    library.bind(api.version, "nvrtcVersion");
    library.bind(api.error_string, "nvrtcGetErrorString");
    library.bind(api.count_archs, "nvrtcGetNumSupportedArchs");
    library.bind(api.list_archs, "nvrtcGetSupportedArchs");
    library.bind(api.create, "nvrtcCreateProgram");
    library.bind(api.destroy, "nvrtcDestroyProgram");
    library.bind(api.compile, "nvrtcCompileProgram");
    library.bind(api.log.size, "nvrtcGetProgramLogSize");
    library.bind(api.log.copy, "nvrtcGetProgramLog");
    library.bind(api.ptx.size, "nvrtcGetPTXSize");
    library.bind(api.ptx.copy, "nvrtcGetPTX");
    library.bind(api.cubin.size, "nvrtcGetCUBINSize");
    library.bind(api.cubin.copy, "nvrtcGetCUBIN");
    library.keep_loaded();
    return api;
}

const Nvrtc& nvrtc() {
    static const Nvrtc api = load_nvrtc();
    return api;
}

void check(Status status, const char* action) {
    if (status != Status::Success)
        fail_environment(cat("NVRTC could not {}: {}", action, nvrtc().error_string(status)));
}

std::string fetch(Program program, const Product& product) {
    std::size_t size = 0;
    check(product.size(program, &size), "measure its output");
    std::string bytes(size, '\0');
    check(product.copy(program, bytes.data()), "return its output");
    return bytes;
}

std::string without_terminator(std::string text) {
    while (!text.empty() && text.back() == '\0') text.pop_back();
    return text;
}

/// 90 for "sm_90" and for "sm_90a".
std::optional<int> arch_number(std::string_view arch) {
    if (!arch.starts_with("sm_")) return std::nullopt;
    arch.remove_prefix(3);
    if (arch.ends_with('a') || arch.ends_with('f')) arch.remove_suffix(1);
    const bool is_number = arch.find_first_not_of("0123456789") == std::string_view::npos;
    if (!is_number || arch.size() < 2 || arch.size() > 3 || arch.front() == '0') return std::nullopt;
    return std::stoi(std::string(arch));
}

std::vector<int> supported_archs() {
    int count = 0;
    check(nvrtc().count_archs(&count), "count its architectures");
    std::vector<int> numbers(count);
    check(nvrtc().list_archs(numbers.data()), "list its architectures");
    return numbers;
}

[[noreturn]] void refuse_unknown_arch(const std::string& arch) {
    Refusal({}, cat("NVRTC does not know the architecture '{}'", arch))
        .help("it knows " + join(supported_archs(), ", ", [](int number) { return cat("sm_{}", number); }))
        .raise();
}

/// The line of the log that says so, if the text is sound but too large for the GPU.
std::optional<std::string> exhausted_resource(const std::string& log) {
    constexpr std::array signs = {"uses too much", "too much global constant data", "parameter space overflowed"};
    for (const auto& line : split(log, '\n'))
        if (std::ranges::any_of(signs, [&](const char* sign) { return line.find(sign) != std::string::npos; }))
            return line;
    return std::nullopt;
}

[[noreturn]] void report_failure(Status status, const std::string& log, const std::string& source,
                                 const std::string& arch) {
    // The list of architectures does not say which of them take a suffix.
    if (status == Status::InvalidOption || log.find("--nv_arch") != std::string::npos) refuse_unknown_arch(arch);
    if (const auto line = exhausted_resource(log)) refuse({}, cat("the kernel is too large for {}: {}", arch, *line));
    if (status == Status::Compilation && source.find(preamble_opening) != std::string::npos)
        refuse({}, cat("NVRTC rejects the kernel with its preamble:\n{}", trim(log)));
    if (status == Status::Compilation) fail_internal(cat("NVRTC rejects the generated code:\n{}", trim(log)));
    fail_environment(cat("NVRTC failed with {}:\n{}", nvrtc().error_string(status), trim(log)));
}

/// NVRTC accepts any amount of it, and then the launch fails with no word of why.
void check_local_memory(const std::string& ptx, const std::string& arch) {
    constexpr std::size_t limit = std::size_t{512} * 1024;
    for (auto at = ptx.find("\t.local "); at != std::string::npos; at = ptx.find("\t.local ", at + 1)) {
        const auto bracket = ptx.find_first_of("[;", at);
        if (bracket == std::string::npos || ptx[bracket] != '[') continue;
        const auto bytes = std::strtoull(&ptx[bracket + 1], nullptr, 10);
        if (bytes > limit)
            refuse({}, cat("the kernel is too large for {}: its private arrays take {} bytes, and a thread has {}",
                           arch, bytes, limit));
    }
}

std::vector<std::string> options_for(const std::string& arch) {
    return {"--gpu-architecture=" + arch, "-std=c++17"};
}

Status run_compiler(Program program, const std::string& arch, std::vector<std::string> texts) {
    for (const auto& option : options_for(arch)) texts.push_back(option);
    std::vector<const char*> options;
    options.reserve(texts.size());
    for (const auto& text : texts) options.push_back(text.c_str());
    // NVRTC leaks, and a sanitized program would take the blame.
    if (__lsan_disable != nullptr) __lsan_disable();
    const Status status = nvrtc().compile(program, static_cast<int>(options.size()), options.data());
    if (__lsan_enable != nullptr) __lsan_enable();
    return status;
}

/// Goes all the way to machine code even for PTX, so that both are refused for the same kernels.
std::string compile(const std::string& source, const std::string& arch, Product Nvrtc::*product,
                    const std::vector<std::string>& more_options = {}) {
    if (!arch_number(arch)) refuse({}, cat("'{}' is not the name of an architecture, such as 'sm_90'", arch));
    if (!nvrtc_supports(arch)) refuse_unknown_arch(arch);

    Program program = nullptr;
    check(nvrtc().create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "create a program");
    const std::unique_ptr<Program, Status (*)(Program*)> owner(&program, nvrtc().destroy);

    const Status status = run_compiler(program, arch, more_options);
    if (status != Status::Success)
        report_failure(status, without_terminator(fetch(program, nvrtc().log)), source, arch);
    check_local_memory(fetch(program, nvrtc().ptx), arch);
    return fetch(program, nvrtc().*product);
}

/// Its version, then the stamp and the name of its file, which tell patch releases apart.
std::string loaded_identity() {
    int major = 0;
    int minor = 0;
    check(nvrtc().version(&major, &minor), "tell its version");
    const std::string file = file_holding(reinterpret_cast<const void*>(nvrtc().version));
    return cat("{}.{}\n{}\n{}", major, minor, file_stamp(file), file);
}

/// That of the NVRTC which the same search found last time, if its file is as it was. Loading it would take longer
/// than all the rest of a hit.
std::optional<std::string> remembered_identity() {
    auto identity = read_cached(search_key());
    const auto lines = split(identity.value_or(""), '\n');
    return lines.size() == 3 && file_stamp(lines[2]) == lines[1] ? identity : std::nullopt;
}

std::string cubin_key(const std::string& identity, const std::string& source, const std::string& arch) {
    return cat("cubin\n{}\n{}\n{}", identity, join(options_for(arch), " "), source);
}

}  // namespace

bool nvrtc_supports(const std::string& arch) {
    const auto number = arch_number(arch);
    return number && std::ranges::count(supported_archs(), *number) > 0;
}

std::string compile_to_ptx(const std::string& source, const std::string& arch) {
    return without_terminator(compile(source, arch, &Nvrtc::ptx));
}

std::map<std::string, Resources> compiled_resources(const std::string& source, const std::string& arch) {
    std::vector<std::string> options = {"--ptxas-options=-v"};
    // From 12.9 on NVRTC has a cache of its own, and a hit reports nothing.
    std::pair<int, int> version;
    check(nvrtc().version(&version.first, &version.second), "tell its version");
    if (version >= std::pair(12, 9)) options.emplace_back("--no-cache");

    std::map<std::string, Resources> found;
    std::string function;
    for (const auto& line : split(compile(source, arch, &Nvrtc::log, options), '\n')) {
        if (line.find("Function properties for ") != std::string::npos) function = split(line, ' ').back();
        const auto read = [&](std::string_view unit, std::int64_t Resources::*member) {
            if (const auto end = line.find(unit); end != std::string::npos)
                found[function].*member =
                    std::strtoll(&line[line.find_last_not_of("0123456789", end - 1) + 1], nullptr, 10);
        };
        read(" registers", &Resources::registers);
        read(" bytes stack frame", &Resources::stack_bytes);
        read(" bytes spill stores", &Resources::spill_bytes);
    }
    return found;
}

std::optional<std::string> cached_cubin(const std::string& source, const std::string& arch) {
    const auto identity = remembered_identity();
    return identity ? read_cached(cubin_key(*identity, source, arch)) : std::nullopt;
}

std::string compile_to_cubin(const std::string& source, const std::string& arch) {
    if (auto cubin = cached_cubin(source, arch)) return *cubin;
    static const auto* const identity = new std::string(loaded_identity());
    if (remembered_identity() != *identity) write_cached(search_key(), *identity);
    const std::string key = cubin_key(*identity, source, arch);
    if (auto cubin = read_cached(key)) return *cubin;
    std::string cubin = compile(source, arch, &Nvrtc::cubin);
    write_cached(key, cubin);
    return cubin;
}

}  // namespace polyc::runtime
